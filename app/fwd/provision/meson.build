config_sources += files(
  'provision.c',
)
