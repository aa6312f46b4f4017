libfwd_sources += files(
  'limit.c',
  'rule_counters.c',
)
