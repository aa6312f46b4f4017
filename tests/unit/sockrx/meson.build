sockrx_packets = declare_dependency(
  link_with: static_library('sockrx_packets', 'eal.c', 'packet.c', dependencies: libsockrx),
  include_directories: '.',
  dependencies: libsockrx)

sockrx_rig = static_library('sockrx_rig', 'client.c', 'rig.c', dependencies: [criterion, libsockrx])

foreach name : ['calls', 'handshake', 'limits', 'sender', 'simulation', 'stream', 'threads']
  test('sockrx_' + name,
    executable('test_' + name, 'test_@0@.c'.format(name),
      link_with: sockrx_rig,
      dependencies: [criterion, sockrx_packets]),
    suite: 'sockrx',
    timeout: 300)
endforeach

sockrx_sanitizer = get_option('b_sanitize')
test('sockrx_linux', find_program('/usr/bin/python3', 'python3'),
  args: [files('test_linux.py'), meson.project_build_root(),
         sockrx_sanitizer == 'none' ? [] : '-fsanitize=' + sockrx_sanitizer],
  depends: sockrx_shared,
  suite: 'sockrx',
  timeout: 600)
