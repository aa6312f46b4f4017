sockrx_includes = include_directories('..')
sockrx_dependencies = [dpdk, threads, dependency('libsodium'), cc.find_library('m')]

sockrx_sources = files(
  'base/alarms.c', 'base/ranges.c', 'base/slab.c', 'base/sleep.c',
  'buffer/copy.c', 'buffer/sockbuf.c',
  'calls/control.c', 'calls/listen.c', 'calls/names.c', 'calls/poller.c', 'calls/recv.c',
  'calls/send.c', 'calls/stats.c',
  'driver/classify.c', 'driver/create.c', 'driver/handoff.c', 'driver/input.c', 'driver/poll.c',
  'stack/flows.c', 'stack/listener.c', 'stack/stack.c', 'stack/watch.c', 'stack/worker.c',
  'tcp/ack.c', 'tcp/cookie.c', 'tcp/cubic.c', 'tcp/deferred.c', 'tcp/flush.c', 'tcp/handshake.c',
  'tcp/hystart.c', 'tcp/input.c', 'tcp/lifetime.c', 'tcp/mtu.c', 'tcp/output.c', 'tcp/prr.c',
  'tcp/reassembly.c', 'tcp/receive.c', 'tcp/recovery.c', 'tcp/timers.c', 'tcp/window.c',
  'wire/checksum.c', 'wire/merge.c', 'wire/parse.c', 'wire/write.c')

# Programs of this project link statically. Others get a shared library, which exports only
# what the installed headers declare.
sockrx_static = static_library('sockrx', sockrx_sources,
  include_directories: sockrx_includes,
  implicit_include_directories: false,
  gnu_symbol_visibility: 'hidden',
  pic: true,
  dependencies: sockrx_dependencies)

sockrx_shared = shared_library('sockrx',
  objects: sockrx_static.extract_all_objects(recursive: false),
  dependencies: sockrx_dependencies,
  version: '1.0.0', # raise the first number whenever a structure of the headers changes
  install: true,
  install_tag: 'sockrx')

install_data('driver.h', 'socket.h', 'stats.h',
  install_dir: get_option('includedir') / 'sockrx',
  install_tag: 'devel')

import('pkgconfig').generate(
  name: 'sockrx',
  description: 'Passive-open TCP for DPDK, with a single-lock stream receive',
  libraries: ['-L${libdir}', '-lsockrx'],
  requires: 'libdpdk')

libsockrx = declare_dependency(
  link_with: sockrx_static,
  include_directories: sockrx_includes,
  dependencies: sockrx_dependencies)

executable('sockrx-echo', 'example/echo.c', dependencies: libsockrx)
