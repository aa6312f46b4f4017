libsflow = declare_dependency(
  link_with: static_library('sflow',
    'backoff.c',
    'datagram.c',
    'exporter.c',
    'flow_sample.c',
    'sampling.c',
    'talkers.c',
    dependencies: [libconfig, jansson]),
  dependencies: [libconfig, jansson])
