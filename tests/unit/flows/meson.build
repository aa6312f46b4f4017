test('flows',
  executable('test_flows', '../policy/firewall_rig.c', 'gateway.c', 'test_decoder.c',
    'test_established.c', 'test_stage.c', 'test_table.c', 'test_translation.c',
    c_args: '-Wno-missing-field-initializers',
    dependencies: [criterion, path_lab]),
  timeout: 600)

test('conntrack',
  executable('test_conntrack', 'mirror_rig.c', 'test_entries.c', 'test_upkeep.c',
    c_args: '-Wno-missing-field-initializers',
    # mirror_rig.c makes these fail.
    link_args: '-Wl,--wrap=array_make_room,--wrap=sparse_map',
    dependencies: [criterion, path_lab]))
