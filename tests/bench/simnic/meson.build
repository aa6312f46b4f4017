# scripts/compare preloads it into each program that it measures.
shared_module('simnic',
  'arrivals.c', 'ethdev.c', 'inspect.c', 'receive.c', 'traffic.c', 'transmit.c',
  name_prefix: '',
  dependencies: [dpdk, cc.find_library('dl', required: false)])

test('simnic',
  executable('test_simnic', 'inspect.c', 'test_inspect.c',
    c_args: '-Wno-missing-field-initializers',
    dependencies: [criterion, dpdk]))
