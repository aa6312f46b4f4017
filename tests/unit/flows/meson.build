test('flows',
  executable('test_flows', '../policy/firewall_rig.c', 'test_decoder.c', 'test_entries.c',
    'test_stage.c', 'test_table.c',
    c_args: '-Wno-missing-field-initializers',
    dependencies: [criterion, path_lab]),
  timeout: 600)
