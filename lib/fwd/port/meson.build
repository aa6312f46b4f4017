libfwd_sources += files(
  'af_xdp.c',
  'negotiate.c',
  'pool.c',
  'port.c',
  'probe.c',
  'queue_drops.c',
  'quirks.c',
)
subdir('xdp')
