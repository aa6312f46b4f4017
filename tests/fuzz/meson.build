# Without the option they are only compiled, so that they keep up with the code.
foreach name, needs : {
  'config': [libconfig],
  'conntrack': [libfwd],
  'control': [libapp],
  'frames': [path_lab],
  'iperf3_udp': [udp_rig],
  'netlink': [libfwd],
  'nftables': [libfwd],
  'protocols': [libservice],
  'rulesets': [firewall_rig],
  'tcp': [sockrx_packets, declare_dependency(link_with: sockrx_rig)],
}
  if get_option('fuzz')
    executable(name, name + '.c', link_args: '-fsanitize=fuzzer', dependencies: needs)
  else
    static_library('fuzz_' + name, name + '.c', dependencies: needs)
  endif
endforeach
