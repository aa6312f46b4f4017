docdir = get_option('datadir') / 'doc/fwd'

# No /etc/fwd/fwd.conf is installed: only the operator knows which NICs Linux can spare.
install_subdir('.', install_dir: docdir / 'examples', strip_directory: true,
  exclude_files: ['fwd.service.in', 'meson.build'])
install_subdir('../docs', install_dir: docdir, strip_directory: true)

configure_file(input: 'fwd.service.in', output: 'fwd.service',
  configuration: {'bindir': get_option('prefix') / get_option('bindir')},
  install_dir: 'lib/systemd/system')
