libfwd_sources += files('attachment.c', 'dispatcher.c', 'nic.c', 'socket.c', 'steering.c')

# The programs are compiled for BPF, and then written out as numbers for a C file to include.
steer_object = custom_target(
  input: 'steer.bpf.c',
  output: 'steer.bpf.o',
  depend_files: 'maps.h',
  command: [find_program('clang'), '-target', 'bpf', '-O2', '-g', '-Wall', '-Wextra',
    get_option('werror') ? ['-Werror'] : [],
    '-idirafter', '/usr/include/x86_64-linux-gnu', # where Debian keeps asm/types.h
    '-c', '@INPUT@', '-o', '@OUTPUT@'])
libfwd_sources += custom_target(
  input: steer_object,
  output: 'steer.bytes',
  capture: true,
  command: ['sh', '-c', 'od -An -v -tu1 "$0" | sed -E "s/[0-9]+/&,/g"', '@INPUT@'])
