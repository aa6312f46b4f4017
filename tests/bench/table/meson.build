executable('table-bench', 'main.c',
  c_args: ['-mavx2', '-mbmi', '-mbmi2', '-mmovbe', '-falign-loops=32'],
  include_directories: '../../unit',
  dependencies: libfwd)
