udp_rig = declare_dependency(
  link_with: static_library('udp_rig', 'udp_rig.c', '../path/rig.c',
    c_args: '-Wno-missing-field-initializers',
    dependencies: [path_lab, libservice]),
  include_directories: '.',
  dependencies: [path_lab, libservice])

test('iperf3_udp',
  executable('test_iperf3_udp', 'test_iperf3_udp.c',
    c_args: '-Wno-missing-field-initializers',
    dependencies: [criterion, udp_rig]))
