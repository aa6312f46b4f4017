# rig/modelled.py preloads it into fwd.
shared_module('ixgbe', 'drivers.c', 'ethdev.c', 'rings.c', 'wire.c',
  name_prefix: '',
  dependencies: [dpdk, threads, cc.find_library('dl', required: false)])
