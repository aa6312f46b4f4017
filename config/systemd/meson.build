paths = {
  'bindir': get_option('prefix') / get_option('bindir'),
  'datadir': get_option('prefix') / get_option('datadir') / 'fwd',
  'libexecdir': get_option('prefix') / get_option('libexecdir') / 'fwd',
}

foreach unit : ['fwd', 'fwd-networkd', 'fwd-nftables', 'fwd-ssh', 'fwd-twins']
  configure_file(input: unit + '.service.in', output: unit + '.service', configuration: paths,
    install_dir: 'lib/systemd/system')
endforeach

configure_file(input: 'fwd-enable.in', output: 'fwd-enable', configuration: paths,
  install_dir: paths['bindir'])
configure_file(input: 'fwd-twins.in', output: 'fwd-twins', configuration: paths,
  install_dir: paths['libexecdir'])
install_data('networkd.conf', install_dir: paths['datadir'])
