config_sources += files(
  'lines.c',
  'suggest.c',
  'text.c',
  'value.c',
)
