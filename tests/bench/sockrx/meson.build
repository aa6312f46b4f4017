sockrx_bench = static_library('sockrx_bench',
  'copy.c', 'feed.c', 'main.c', 'race.c', 'receive.c', 'send.c',
  c_args: '-mprfchw',
  dependencies: sockrx_packets)

executable('sockrx-bench', link_whole: sockrx_bench, dependencies: sockrx_packets)

executable('sockrx-bench-witness', 'witness.c',
  link_whole: sockrx_bench,
  link_args: '-Wl,--wrap=timed_lock_acquire,--wrap=timed_lock_release',
  c_args: '-mprfchw',
  dependencies: sockrx_packets)
