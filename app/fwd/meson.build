app_includes = include_directories('.')
config_sources = []
subdir('config')
subdir('dashboard')
subdir('host')
subdir('provision')
subdir('command')

libconfig = declare_dependency(
  link_with: static_library('config', config_sources, dependencies: [libfwd, inih]),
  include_directories: app_includes,
  dependencies: [libfwd, inih])

subdir('service')

executable('fwd',
  'commands.c',
  'control_loop.c',
  'control_socket.c',
  'eal.c',
  'interface.c',
  'locals.c',
  'main.c',
  'monitor.c',
  'notices.c',
  'router.c',
  'stats.c',
  command_sources,
  host_sources,
  dependencies: [command_dependencies, libconfig, libservice, dashboard, jansson],
  install: true)
