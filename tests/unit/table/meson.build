column_lookups = []
foreach name, flags : {'baseline': [], 'avx2': ['-mavx2', '-mbmi', '-mbmi2', '-mmovbe']}
  column_lookups += static_library('column_' + name, 'column.c',
    c_args: flags + ['-DCOLUMN_LOOKUP=column_lookup_' + name],
    include_directories: '..',
    dependencies: libfwd.partial_dependency(compile_args: true, includes: true))
endforeach

test('table',
  executable('test_table',
    'rig.c', 'test_btree.c', 'test_concurrent.c', 'test_interleaving.c', 'test_memory.c',
    'test_nexthop.c', 'test_table.c', 'test_table_map.c', 'test_worst_case.c',
    c_args: '-Wno-missing-field-initializers',
    include_directories: '..',
    # test_memory.c makes these fail.
    link_args: '-Wl,--wrap=malloc,--wrap=calloc,--wrap=reallocarray,--wrap=aligned_alloc',
    link_with: column_lookups,
    dependencies: [criterion, libfwd]),
  timeout: 600,
  priority: 1) # the longest, so it starts first
