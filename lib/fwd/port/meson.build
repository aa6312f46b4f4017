libfwd_sources += files(
  'negotiate.c',
  'pool.c',
  'port.c',
  'probe.c',
  'quirks.c',
)
