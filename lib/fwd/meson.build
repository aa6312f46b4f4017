libfwd_dependencies = [dpdk, bpf, xdp, kmod, mnl, threads, cc.find_library('m')]
libfwd_includes = include_directories('..')

libfwd_sources = []
subdir('base')
subdir('packet')
subdir('table')
subdir('policy')
libfwd_table_sources = libfwd_sources # for tests/unit/races
subdir('forward')
subdir('linux')
subdir('mirror')
subdir('port')
subdir('punt')
subdir('worker')

libfwd = declare_dependency(
  link_with: static_library('fwd', libfwd_sources,
    include_directories: libfwd_includes,
    implicit_include_directories: false,
    # GCC would move the worker loop's few scalars through vector registers, which slows it.
    c_args: '-fno-tree-slp-vectorize',
    link_whole: libfwd_variants,
    dependencies: libfwd_dependencies),
  include_directories: libfwd_includes,
  dependencies: libfwd_dependencies)
