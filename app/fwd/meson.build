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
subdir('sflow')
subdir('snmp')

app_sources = files(
  'control/listener.c',
  'control/socket.c',
  'control_loop.c',
  'router/eal.c',
  'router/exports.c',
  'router/firewall.c',
  'router/flows.c',
  'router/if_entries.c',
  'router/interface.c',
  'router/interface_stats.c',
  'router/locals.c',
  'router/make_twins.c',
  'router/monitor.c',
  'router/notices.c',
  'router/port_state.c',
  'router/remove_twins.c',
  'router/router.c',
  'router/stats.c',
  'router/table_stats.c',
  'router/twins.c',
  'snmp/subagent.c',
)
app_dependencies = [command_dependencies, libconfig, libservice, libsflow, dashboard, jansson]

# All but main(), for the fuzzers too.
libapp = declare_dependency(
  link_with: static_library('app', app_sources, command_sources, host_sources,
    dependencies: app_dependencies),
  dependencies: [command_dependencies, libconfig, libservice, libsflow, jansson])

executable('fwd', 'main.c', dependencies: libapp, install: true)

# fwd looks for it in its own folder.
executable('fwd-snmp', subagent_sources,
  include_directories: [app_includes, libfwd_includes],
  dependencies: [jansson, netsnmp],
  install: true)
