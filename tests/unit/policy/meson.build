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

firewall_rig = declare_dependency(
  link_with: static_library('firewall_rig', 'firewall_rig.c', 'random_ruleset.c', 'reference.c',
    c_args: '-Wno-missing-field-initializers',
    dependencies: path_lab),
  dependencies: path_lab)

test('policy',
  executable('test_policy', 'test_hooks.c', 'test_programs.c',
    c_args: '-Wno-missing-field-initializers',
    dependencies: [criterion, firewall_rig]),
  timeout: 600)
