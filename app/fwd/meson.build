app_includes = include_directories('.')
config_sources = []
subdir('apply')
subdir('config')
subdir('dashboard')
subdir('host')
subdir('provision')
subdir('syntax')
subdir('command')

libconfig = declare_dependency(
  link_with: static_library('config', config_sources, dependencies: [libfwd, inih, jansson]),
  include_directories: app_includes,
  dependencies: [libfwd, inih])

subdir('service')

app_sources = files(
  'control/listener.c',
  'control/socket.c',
  'control_loop.c',
  'router/eal.c',
  'router/firewall.c',
  'router/flows.c',
  'router/interface.c',
  'router/interface_stats.c',
  'router/locals.c',
  'router/monitor.c',
  'router/notices.c',
  'router/remove_twins.c',
  'router/router.c',
  'router/stats.c',
  'router/twins.c',
)
app_dependencies = [command_dependencies, libconfig, libservice, dashboard, jansson]

# All but main(), for the fuzzers too.
libapp = declare_dependency(
  link_with: static_library('app', app_sources, command_sources, host_sources,
    dependencies: app_dependencies),
  dependencies: [command_dependencies, libconfig, libservice, jansson])

executable('fwd', 'main.c', dependencies: libapp, install: true)
