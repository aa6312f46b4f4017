libfwd_sources += files(
  'netlink.c',
  'netns.c',
)
