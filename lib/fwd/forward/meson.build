libfwd_sources += files(
  'control_traffic.c',
  'filter_pass.c',
  'flow_settle.c',
  'flow_track.c',
  'flow_uplink.c',
  'forward_scalar.c',
  'triage.c',
  'variant.c',
)

# The baseline is DPDK's own, SSE4.2. variant.c chooses among these at start-up.
variant_flags = [
  # Their frames are of a fixed size, and probing each page of them costs cache misses every burst.
  '-fno-stack-clash-protection',
  '-falign-loops=32',
  # GCC 12 would build each vector constant anew from an integer, with three instructions.
  cc.get_supported_arguments('-mtune-ctrl=^inter_unit_moves_to_vec'),
]
if get_option('b_sanitize') != 'none'
  # Call the sanitizer's checks, and neither unroll nor force inlining: otherwise the stages take
  # minutes to compile.
  variant_flags += ['-Og', '-Dalways_inline=unused']
  variant_flags += ['-g1', cc.get_id() == 'gcc' ? '--param=asan-instrumentation-with-call-threshold=0'
                                                : '-fsanitize-address-outline-instrumentation']
endif
libfwd_variants = []
foreach name, flags : {'baseline': [], 'avx2': ['-mavx2', '-mbmi', '-mbmi2', '-mmovbe']}
  libfwd_variants += static_library('forward_' + name,
    'forward_vector.c', 'filter.c', 'filter_full.c',
    c_args: [flags, variant_flags, '-DFORWARD_BURST=forward_burst_' + name,
             '-DSELECT_PACKETS=select_packets_' + name, '-DFILTER_SLICE=filter_slice_' + name,
             '-DFILTER_FULL_SLICE=filter_full_slice_' + name,
             '-DFILTER_REPLIES=filter_replies_' + name],
    include_directories: libfwd_includes,
    dependencies: libfwd_dependencies)
endforeach
