criterion = dependency('criterion', required: get_option('tests'), disabler: true)

foreach name, sources : {
  'ip': ['test_ip.c'],
  'path': ['path/lab.c', 'path/rig.c', 'path/test_diagnosis.c', 'path/test_fates.c',
           'path/test_frame_queue.c', 'path/test_local.c', 'path/test_pacing.c',
           'path/test_polling.c', 'path/test_reason.c', 'path/test_variants.c',
           'path/test_worker.c'],
  'port': ['port/test_negotiate.c'],
  'table': ['table/test_concurrent.c', 'table/test_prefix_table.c'],
}
  test(name,
    executable('test_' + name, sources,
      c_args: ['-Wno-missing-field-initializers', '-DSOURCE_ROOT="@0@"'.format(meson.project_source_root())],
      dependencies: [criterion, libfwd]),
    timeout: 600)
endforeach

subdir('config')
subdir('sockrx')
subdir('polling')
