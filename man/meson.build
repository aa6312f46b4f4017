# The manual pages are made from docs/.
lowdown = find_program('lowdown')
as_man = find_program('as_man.py')

foreach page : [
  ['fwd', '8', 'fwd.md', 'a DPDK router that keeps Linux as its control plane'],
  ['fwdctl', '8', 'fwdctl.md', 'watch, question and adjust a running fwd'],
  ['fwd-enable', '8', 'boot.md', 'start fwd, its firewall and its daemons at boot'],
  ['fwd.conf', '5', 'configuration.md', 'the config file and route files of fwd'],
  ['fwd-counters', '7', 'counters.md', 'every reason for which fwd drops or punts a packet'],
]
  custom_target(input: '../docs' / page[2], output: page[0] + '.' + page[1],
    command: [as_man, lowdown, '@INPUT@', page[0], page[1], page[3]],
    capture: true,
    install: true,
    install_dir: get_option('mandir') / 'man' + page[1])
endforeach
