libfwd_sources += files(
  'datapath.c',
  'diagnosis.c',
  'dispatch.c',
  'local.c',
  'pacer.c',
  'rest.c',
  'worker.c',
)
