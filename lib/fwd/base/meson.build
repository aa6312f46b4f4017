libfwd_sources += files(
  'array.c',
  'doorbell.c',
  'error.c',
  'ip.c',
  'log.c',
)
