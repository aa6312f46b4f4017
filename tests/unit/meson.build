criterion = dependency('criterion', required: get_option('tests'), disabler: true)

path_lab = declare_dependency(
  link_with: static_library('path_lab', 'path/lab.c', dependencies: libfwd),
  include_directories: '.',
  dependencies: libfwd)

foreach name, sources : {
  'ip': ['test_ip.c'],
  'path': ['path/rig.c', 'path/test_diagnosis.c', 'path/test_verdicts.c',
           'path/test_frame_queue.c', 'path/test_local.c', 'path/test_pacing.c',
           'path/test_polling.c', 'path/test_reason.c', 'path/test_variants.c',
           'path/test_hold.c', 'path/test_iface.c', 'path/test_parse.c',
           'path/test_worker.c', 'path/test_bond.c', 'path/random_rules.c',
           'path/test_route_column.c'],
  'punt': ['punt/test_batching.c'],
  'port': ['port/test_negotiate.c', 'port/test_optics.c'],
}
  test(name,
    executable('test_' + name, sources,
      c_args: ['-Wno-missing-field-initializers', '-DSOURCE_ROOT="@0@"'.format(meson.project_source_root())],
      dependencies: [criterion, path_lab]),
    timeout: 600)
endforeach

subdir('config')
subdir('flows')
subdir('mirror')
subdir('policy')
subdir('races')
subdir('service')
subdir('sflow')
subdir('sockrx')
subdir('polling')
subdir('table')
