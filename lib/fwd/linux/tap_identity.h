/* Tells a TAP from an interface that has come by its name or ifindex since it was removed. */
#pragma once

#include "fwd/linux/link.h"

/* Whether the TAP that `fd` is attached to is `link`, which was read from `netns`. */
bool tap_is_link(int fd, const struct netns *netns, struct netlink *netlink,
                 const struct link *link);
