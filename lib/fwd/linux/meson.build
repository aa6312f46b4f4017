libfwd_sources += files(
  'addresses.c',
  'capabilities.c',
  'connections.c',
  'keeper.c',
  'link.c',
  'link_survey.c',
  'netlink.c',
  'netns.c',
  'priority.c',
  'sysctl.c',
  'tap_identity.c',
  'twin.c',
)
