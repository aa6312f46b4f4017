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

/* A frame for raw_output_send() needs no MACs, and has its VRF's ifindex, or 0, in their place. */
static inline void raw_output_set_vrf(uint8_t *frame, uint32_t ifindex)
{
	*(loose_uint32_t *)frame = ifindex;
}

/* `ifindex` is the link of a link-local address. */
bool raw_output_send(const struct raw_output *output, const uint8_t *frame, size_t length,
                     int ifindex);
