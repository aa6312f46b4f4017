libfwd_sources += files('attachment.c', 'nic.c', 'steering.c')

# Each program is compiled for BPF, and then written out as numbers for a C file to include.
foreach program : ['steer', 'stub']
  object = custom_target(
    input: program + '.bpf.c',
    output: program + '.bpf.o',
    depend_files: 'maps.h',
    command: [find_program('clang'), '-target', 'bpf', '-O2', '-g', '-Wall', '-Wextra',
      get_option('werror') ? ['-Werror'] : [],
      '-idirafter', '/usr/include/x86_64-linux-gnu', # where Debian keeps asm/types.h
      '-c', '@INPUT@', '-o', '@OUTPUT@'])
  libfwd_sources += custom_target(
    input: object,
    output: program + '.bytes',
    capture: true,
    command: ['sh', '-c', 'od -An -v -tu1 "$0" | sed -E "s/[0-9]+/&,/g"', '@INPUT@'])
endforeach
