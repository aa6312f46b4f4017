sockrx_packets = declare_dependency(
  link_with: static_library('sockrx_packets', 'eal.c', 'packet.c', dependencies: libsockrx),
  include_directories: '.',
  dependencies: libsockrx)

sockrx_rig = static_library('sockrx_rig', 'client.c', 'rig.c', dependencies: libsockrx)

foreach name : ['calls', 'classify', 'congestion', 'deferred', 'handshake', 'limits', 'merge',
                'sender', 'shares', 'simulation', 'states', 'stream', 'threads', 'wire']
  test('sockrx_' + name,
    executable('test_' + name, 'test_@0@.c'.format(name),
      link_with: sockrx_rig,
      dependencies: [name == 'threads' ? [] : criterion, sockrx_packets]),
    suite: 'sockrx',
    timeout: 300)
endforeach

# The hand-offs are lock-free, so an ordinary build checks them for races too.
sockrx_sanitizer = get_option('b_sanitize')
if sockrx_sanitizer == 'none' and criterion.found()
  if cc.has_link_argument('-fsanitize=thread')
    test('sockrx_races',
      executable('test_races', 'client.c', 'eal.c', 'packet.c', 'rig.c', 'test_threads.c',
        sockrx_sources,
        c_args: ['-fsanitize=thread', '-O1'],
        link_args: '-fsanitize=thread',
        include_directories: sockrx_includes,
        dependencies: sockrx_dependencies,
        build_by_default: false),
      suite: 'sockrx',
      timeout: 300)
  else
    warning('sockrx_races is SKIPPED: the compiler has no ThreadSanitizer')
  endif
endif

test('sockrx_linux', find_program('/usr/bin/python3', 'python3'),
  args: [files('test_linux.py'), meson.project_build_root(),
         sockrx_sanitizer == 'none' ? [] : '-fsanitize=' + sockrx_sanitizer],
  depends: sockrx_shared,
  suite: 'sockrx',
  timeout: 600)
