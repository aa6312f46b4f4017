libfwd_sources += files('parse.c', 'reason.c')
