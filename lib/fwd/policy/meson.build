libfwd_sources += files(
  'limit.c',
  'rule_counters.c',
  'set.c',
  'set_boxes.c',
  'set_index.c',
  'set_rows.c',
  'set_sorted.c',
  'set_store.c',
)
