pcap = dependency('libpcap', include_type: 'system')
command_dependencies = [pcap]

command_sources = files(
  '../capture/capture.c',
  '../capture/selection.c',
  '../reload/reload.c',
  '../reload/restart.c',
  'arguments.c',
  'capture.c',
  'commands.c',
  'probe.c',
  'route_get.c',
  'tables.c',
  'verify.c',
)
