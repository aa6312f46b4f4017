executable('bench_flows', 'main.c', include_directories: '../../unit', dependencies: libfwd)
