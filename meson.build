project('fwd', 'c',
  version: '0.1.0',
  meson_version: '>= 1.0',
  default_options: ['buildtype=release', 'debug=true', 'c_std=gnu17', 'warning_level=2',
                    'b_pie=true'])

if host_machine.cpu_family() != 'x86_64' or host_machine.system() != 'linux'
  error('fwd runs on x86-64 Linux only')
endif

cc = meson.get_compiler('c')

add_project_arguments(
  '-D_GNU_SOURCE',
  '-DALLOW_EXPERIMENTAL_API',
  '-DFWD_VERSION="@0@"'.format(meson.project_version()),
  # Packet headers are read through whichever type suits the stage.
  '-fno-strict-aliasing',
  # DPDK asks for an old processor's instructions, and would otherwise get its tuning too.
  '-mtune=generic',
  cc.get_supported_arguments(
    '-Wshadow', '-Wformat=2', '-Wvla', '-Wundef', '-Wstrict-prototypes', '-Wmissing-prototypes',
    '-Wno-format-nonliteral', '-Wno-format-truncation'),
  language: 'c')

add_project_arguments(
  cc.get_supported_arguments(
    '-fstack-protector-strong', '-fstack-clash-protection', '-fcf-protection', '-Wformat-security'),
  # It needs an optimiser, and hides faults from the sanitizers.
  get_option('optimization') != '0' and get_option('b_sanitize') == 'none' ?
    ['-U_FORTIFY_SOURCE', '-D_FORTIFY_SOURCE=2'] : [],
  get_option('fuzz') ? ['-fsanitize=fuzzer-no-link'] : [],
  language: 'c')
if get_option('b_sanitize') != 'none'
  add_project_arguments('-I' + meson.project_source_root() / 'tests/include', language: 'c')
endif
add_project_link_arguments('-Wl,-z,relro,-z,now', language: 'c')

dpdk = dependency('libdpdk', version: '>= 22.11', include_type: 'system')
bpf = dependency('libbpf', version: '>= 1.0')
xdp = dependency('libxdp', version: '>= 1.3', include_type: 'system')
kmod = dependency('libkmod')
mnl = dependency('libmnl')
inih = dependency('inih')
jansson = dependency('jansson')
threads = dependency('threads')

subdir('lib/fwd')
subdir('lib/sockrx')
subdir('app/fwd')
subdir('app/fwdctl')
subdir('man')
subdir('config')
subdir('scripts')
subdir('tests/system/madeup/heap')
subdir('tests/system/madeup/ixgbe')
subdir('tests/unit')
subdir('tests/bench/sockrx')
subdir('tests/bench/simnic')
subdir('tests/bench/flows')
subdir('tests/bench/iperf3')
subdir('tests/bench/path')
subdir('tests/bench/topology')
subdir('tests/bench/set')
subdir('tests/bench/table')
subdir('tests/fuzz')
