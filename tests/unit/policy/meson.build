set_lookups = []
foreach name, flags : {'baseline': [], 'avx2': ['-mavx2', '-mbmi', '-mbmi2', '-mmovbe']}
  set_lookups += static_library('set_column_' + name, 'set_column.c',
    c_args: [flags, variant_flags, '-DSET_LOOKUP=set_lookup_' + name],
    include_directories: '..',
    dependencies: libfwd.partial_dependency(compile_args: true, includes: true))
endforeach

test('set',
  executable('test_set', 'set_model.c', 'test_set.c', 'test_set_churn.c', 'test_set_memory.c',
    c_args: '-Wno-missing-field-initializers',
    include_directories: '..',
    # test_set_memory.c makes these fail.
    link_args: '-Wl,--wrap=malloc,--wrap=calloc,--wrap=aligned_alloc',
    link_with: set_lookups,
    dependencies: [criterion, libfwd]),
  timeout: 600)

test('policy',
  executable('test_policy', 'firewall_rig.c', 'reference.c', 'test_hooks.c', 'test_programs.c',
    c_args: '-Wno-missing-field-initializers',
    dependencies: [criterion, path_lab]),
  timeout: 600)
