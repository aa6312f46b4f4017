# Of fwd's own sources it takes only these, which know nothing of DPDK.
shared_with_fwd = files('../../lib/fwd/base/error.c', '../fwd/syntax/suggest.c')

executable('fwdctl',
  'answer.c',
  'capture/filter.c',
  'capture/packet.c',
  'capture/pcapng.c',
  'capture/session.c',
  'client.c',
  'command.c',
  'command/capture.c',
  'command/complete.c',
  'command/help.c',
  'command/netstat.c',
  'command/ports.c',
  'command/reload.c',
  'command/route_get.c',
  'command/set.c',
  'command/sockets.c',
  'command/stats.c',
  'command/sync.c',
  'command/tables.c',
  'command/top.c',
  'command/verify.c',
  'listing.c',
  'main.c',
  'quantity.c',
  'top/rates.c',
  'top/screen.c',
  'top/terminal.c',
  shared_with_fwd,
  include_directories: [app_includes, libfwd_includes],
  dependencies: [jansson, pcap, dependency('ncursesw', include_type: 'system')],
  install: true)

install_data('completion/fwdctl.bash', rename: 'fwdctl',
  install_dir: get_option('datadir') / 'bash-completion/completions')
install_data('completion/_fwdctl', install_dir: get_option('datadir') / 'zsh/site-functions')
