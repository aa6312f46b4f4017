app_includes = include_directories('.')
config_sources = []
subdir('config')
subdir('dashboard')
subdir('host')
subdir('provision')
subdir('command')

libconfig = declare_dependency(
  link_with: static_library('config', config_sources, dependencies: [libfwd, inih, jansson]),
  include_directories: app_includes,
  dependencies: [libfwd, inih])

subdir('service')

app_sources = files(
  'commands.c',
  'control_loop.c',
  'control_socket.c',
  'eal.c',
  'interface.c',
  'locals.c',
  'monitor.c',
  'notices.c',
  'router.c',
  'stats.c',
)
app_dependencies = [command_dependencies, libconfig, libservice, dashboard, jansson]

# All but main(), for the fuzzers too.
libapp = declare_dependency(
  link_with: static_library('app', app_sources, command_sources, host_sources,
    dependencies: app_dependencies),
  dependencies: [command_dependencies, libconfig, libservice, jansson])

executable('fwd', 'main.c', dependencies: libapp, install: true)
