libfwd_sources += files(
  'datapath.c',
  'diagnosis.c',
  'loss.c',
  'dispatch.c',
  'hold.c',
  'local.c',
  'pacer.c',
  'rest.c',
  'sampler.c',
  'service_vrf.c',
  'worker.c',
)
