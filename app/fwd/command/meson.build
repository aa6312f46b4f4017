pcap = dependency('libpcap', include_type: 'system')
command_dependencies = [pcap]

command_sources = files(
  '../capture/capture.c',
  '../capture/rule_watch.c',
  '../capture/selection.c',
  '../reload/mtu.c',
  '../reload/needs_restart.c',
  '../reload/reload.c',
  '../reload/waiting.c',
  'arguments.c',
  'capture.c',
  'commands.c',
  'device.c',
  'firewall.c',
  'flows.c',
  'mark.c',
  'monitoring.c',
  'probe.c',
  'probe_arguments.c',
  'route_get.c',
  'rule_filter.c',
  'tables.c',
  'verify.c',
  'way_in.c',
)
