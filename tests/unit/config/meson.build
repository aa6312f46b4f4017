test('config',
  executable('test_config',
    files(
      'fixture.c',
      'test_errors.c',
      'test_file.c',
      'test_options.c',
      'test_provision.c',
      'test_routes.c',
    ),
    c_args: '-DEXAMPLES="@0@"'.format(meson.project_source_root() / 'config'),
    dependencies: [criterion, libconfig]),
  timeout: 300)
