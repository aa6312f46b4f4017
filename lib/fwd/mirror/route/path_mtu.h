/*
 * The IPv6 path MTUs that the router has learned for its own traffic, from Packet Too Big messages.
 *
 * They limit transit too. ip6_forward() passes them over, but ip6_finish_output() then compares the
 * packet with the MTU of the cached route, and answers Packet Too Big. IPv4 uses its own only
 * under ip_forward_use_pmtu, which is a cause for the slow path.
 *
 * Linux announces none, so they are dumped when its count of such messages has moved.
 */
#pragma once

#include "fwd/base/array.h"
#include "fwd/base/ip.h"
#include "fwd/linux/netlink.h"

struct path_mtu {
	struct ip_address destination; /* first, for searches */
	uint16_t mtu;
};

struct path_mtu_list {
	ARRAY(struct path_mtu) sorted; /* by destination, and then the lowest first */
};

/* It starts zeroed. */
struct path_mtu_watch {
	unsigned long long messages; /* Linux's count, as last read */
	unsigned dump_in;            /* ticks, or 0 for never */
};

/* Once a tick. Returns true with a new list, which is then the caller's. */
bool path_mtus_poll(struct path_mtu_watch *watch, const struct netns *netns,
                    struct netlink *netlink, struct path_mtu_list *list);

/* Has the next poll make a dump that was planned for later. */
static inline void path_mtus_hasten(struct path_mtu_watch *watch)
{
	watch->dump_in = watch->dump_in > 0;
}

/* The index of the first entry whose destination is not below `address`. */
size_t path_mtu_position(const struct path_mtu_list *list, const struct ip_address *address);

/* The lowest for the destination, or 0. */
unsigned path_mtu_find(const struct path_mtu_list *list, const struct ip_address *destination);
