executable('set-bench', 'main.c',
  include_directories: '../../unit',
  link_with: set_lookups,
  dependencies: libfwd)
