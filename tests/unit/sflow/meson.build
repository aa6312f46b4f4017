test('sflow',
  executable('test_sflow', '../path/rig.c', 'test_sampler.c', 'test_sflow.c',
    c_args: '-Wno-missing-field-initializers',
    dependencies: [criterion, path_lab, libsflow]),
  timeout: 300)
