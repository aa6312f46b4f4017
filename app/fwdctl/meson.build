executable('fwdctl',
  'client.c',
  'main.c',
  'print_stats.c',
  include_directories: app_includes,
  dependencies: jansson,
  install: true)
