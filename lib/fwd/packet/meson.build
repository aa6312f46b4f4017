libfwd_sources += files('checksum.c', 'parse.c', 'reason.c')
