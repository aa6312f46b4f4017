libfwd_sources += files(
  'control_traffic.c',
  'datapath.c',
  'diagnosis.c',
  'dispatch.c',
  'doorbell.c',
  'forward_scalar.c',
  'frame_queue.c',
  'local.c',
  'pacer.c',
  'policer.c',
  'punt_exchange.c',
  'reason.c',
  'rest.c',
  'triage.c',
  'variant.c',
  'worker.c',
)

# The baseline is DPDK's own, SSE4.2. variant.c chooses among these at start-up.
libfwd_variants = []
foreach name, flags : {'baseline': [], 'avx2': ['-mavx2', '-mbmi', '-mbmi2', '-mmovbe']}
  libfwd_variants += static_library('forward_' + name, 'vector/forward_vector.c',
    # Their frames are of a fixed size, and probing each page of them costs cache misses every burst.
    c_args: flags + ['-DFORWARD_BURST=forward_burst_' + name, '-fno-stack-clash-protection',
                     '-falign-loops=32'],
    include_directories: libfwd_includes,
    dependencies: libfwd_dependencies)
endforeach
