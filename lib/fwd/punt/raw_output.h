/* Has Linux send a service's packet as if it were its own, finding the route and the neighbour. */
#pragma once

#include <stddef.h>

#include "fwd/base/ip.h"
#include "fwd/linux/netns.h"

struct raw_output {
	int fds[IP_FAMILIES]; /* negative where the kernel lacks the family */
};

void raw_output_open(struct raw_output *output, const struct netns *netns);
void raw_output_close(struct raw_output *output);

/* `frame` has an Ethernet header, which is ignored. `ifindex` is the link of a link-local peer. */
bool raw_output_send(const struct raw_output *output, const uint8_t *frame, size_t length,
                     int ifindex);
