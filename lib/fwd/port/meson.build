libfwd_sources += files(
  'af_xdp.c',
  'negotiate.c',
  'pool.c',
  'port.c',
  'probe.c',
  'quirks.c',
)
subdir('xdp')
