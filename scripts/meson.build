labdir = get_option('prefix') / get_option('datadir') / 'fwd'

install_subdir('lab', install_dir: labdir, exclude_directories: ['__pycache__'])
configure_file(input: 'fwd-demo.in', output: 'fwd-demo',
  configuration: {'bindir': get_option('prefix') / get_option('bindir'), 'labdir': labdir},
  install_dir: get_option('bindir'))
