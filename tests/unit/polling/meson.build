# A worker's sleeps are taken on the virtual clock, by a ppoll of the test's own.
test('polling',
  executable('test_polling', '../path/lab.c', '../path/rig.c', 'test_limits.c', 'test_rest.c',
    c_args: '-Wno-missing-field-initializers',
    link_args: '-Wl,--wrap=ppoll',
    include_directories: '..',
    dependencies: [criterion, libfwd]))
