libfwd_sources += files(
  'af_xdp.c',
  'filter.c',
  'job.c',
  'negotiate.c',
  'optics.c',
  'pool.c',
  'port.c',
  'probe.c',
  'queue_drops.c',
  'quirks.c',
)
subdir('xdp')
