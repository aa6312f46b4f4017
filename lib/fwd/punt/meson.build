libfwd_sources += files(
  'frame_queue.c',
  'policer.c',
  'punt_exchange.c',
  'punt_thread.c',
  'raw_output.c',
  'resets.c',
)
