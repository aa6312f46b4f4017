# Not by pkg-config: its netsnmp-agent adds libnetsnmpmibs, which loads libpci, which is GPL.
netsnmp = [
  cc.find_library('netsnmpagent', has_headers: 'net-snmp/net-snmp-config.h'),
  cc.find_library('netsnmp'),
]

# Of fwd's own sources it takes only those that know nothing of DPDK.
subagent_sources = files(
  '../../../lib/fwd/base/error.c',
  '../../../lib/fwd/base/log.c',
  '../../../lib/fwd/linux/capabilities.c',
  '../protocol/request.c',
  'if_mib.c',
  'main.c',
)
