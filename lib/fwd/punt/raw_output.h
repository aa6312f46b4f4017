/* Has Linux send a service's packet as if it were its own, finding the route and the neighbour. */
#pragma once

#include <stddef.h>

#include "fwd/base/ip.h"
#include "fwd/linux/netlink.h"

struct raw_output {
	int fds[IP_FAMILIES]; /* negative where the kernel lacks the family */
	struct netlink routes;
	uint64_t next_warning_at; /* by clock_now() */
};

/* A frame for raw_output_send() needs no MACs, and has this in their place. */
struct raw_output_note {
	uint32_t vrf;        /* its ifindex, or 0 */
	bool is_way_by_port; /* an ip rule for a protocol or port may decide its way */
};

void raw_output_open(struct raw_output *output, const struct netns *netns);
void raw_output_close(struct raw_output *output);

/* `ifindex` is the link of a link-local address. */
bool raw_output_send(struct raw_output *output, const uint8_t *frame, size_t length, int ifindex);
