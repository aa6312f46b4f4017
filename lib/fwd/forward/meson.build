libfwd_sources += files(
  'control_traffic.c',
  'forward_scalar.c',
  'triage.c',
  'variant.c',
)

# The baseline is DPDK's own, SSE4.2. variant.c chooses among these at start-up.
libfwd_variants = []
foreach name, flags : {'baseline': [], 'avx2': ['-mavx2', '-mbmi', '-mbmi2', '-mmovbe']}
  libfwd_variants += static_library('forward_' + name, 'forward_vector.c',
    # Their frames are of a fixed size, and probing each page of them costs cache misses every burst.
    c_args: flags + ['-DFORWARD_BURST=forward_burst_' + name,
                     '-DSELECT_PACKETS=select_packets_' + name, '-fno-stack-clash-protection',
                     '-falign-loops=32'] + cc.get_supported_arguments(
      # GCC 12 would build each vector constant anew from an integer, with three instructions.
      '-mtune-ctrl=^inter_unit_moves_to_vec'),
    include_directories: libfwd_includes,
    dependencies: libfwd_dependencies)
endforeach
