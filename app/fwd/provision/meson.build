config_sources += files()
