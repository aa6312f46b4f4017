criterion = dependency('criterion', required: get_option('tests'), disabler: true)

test('ip', executable('test_ip', 'test_ip.c', dependencies: [criterion, libfwd]))
subdir('config')
