pcap = dependency('libpcap', include_type: 'system')
command_dependencies = [pcap]

command_sources = files(
  '../capture/capture.c',
  '../capture/selection.c',
  '../reload/needs_restart.c',
  '../reload/reload.c',
  'arguments.c',
  'capture.c',
  'commands.c',
  'probe.c',
  'route_get.c',
  'tables.c',
  'verify.c',
)
