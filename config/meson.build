docdir = get_option('datadir') / 'doc/fwd'

# No /etc/fwd/fwd.conf is installed: only the operator knows which NICs Linux can spare.
install_subdir('.', install_dir: docdir / 'examples', strip_directory: true,
  exclude_files: ['meson.build'], exclude_directories: ['systemd'])

# The manual lies as it does among the sources, so that its links hold.
install_subdir('../docs', install_dir: docdir)
install_data('../README.md', '../CHANGELOG.md', '../CONTRIBUTING.md', install_dir: docdir)
install_data('../lib/sockrx/example/echo.c', install_dir: docdir / 'lib/sockrx/example')
install_symlink('config', pointing_to: 'examples', install_dir: docdir)

subdir('systemd')
