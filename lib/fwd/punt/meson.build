libfwd_sources += files(
  'cut.c',
  'frame_queue.c',
  'merge.c',
  'policer.c',
  'punt_exchange.c',
  'punt_thread.c',
  'raw_output.c',
  'resets.c',
  'twin_io.c',
)
