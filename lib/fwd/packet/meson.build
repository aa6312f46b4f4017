libfwd_sources += files(
  'reason.c',
)
