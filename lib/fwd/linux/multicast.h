/* The multicast MACs that an interface listens to, for itself and for those stacked on it. */
#pragma once

#include "fwd/base/bounds.h"
#include "fwd/linux/netns.h"

typedef void multicast_reader(int ifindex, const uint8_t mac[MAC_BYTES], void *context);

/* Passes every group of every interface to `reader`. Linux announces no change. 0 or -errno. */
int multicast_list(const struct netns *netns, multicast_reader *reader, void *context);
