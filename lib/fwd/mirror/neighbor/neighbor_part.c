#include "fwd/mirror/neighbor/neighbor_part.h"

#include <linux/rtnetlink.h>

#include "fwd/mirror/neighbor/neighbor_message.h"

enum {
	QUERIES_PER_STEP = 256,
};

int neighbor_part_open(struct neighbor_part *part, const struct netns *netns,
                       const struct interface_table *interfaces, struct neighbor_listener listener,
                       int epoll_fd)
{
	static const int groups[] = {RTNLGRP_NEIGH, 0};

	part->interfaces = interfaces;
	part->listener = listener;
	neighbor_part_resync(part);
	return subscription_open(&part->notifications, netns, NETLINK_ROUTE, groups, epoll_fd)
	               ?: netlink_open(&part->requests, netns, NETLINK_ROUTE)
	               ?: netlink_open(&part->dump, netns, NETLINK_ROUTE);
}

void neighbor_part_close(struct neighbor_part *part)
{
	netlink_close(&part->notifications.netlink);
	netlink_close(&part->requests);
	netlink_close(&part->dump);
	neighbor_table_clear(&part->table);
}

void neighbor_part_resync(struct neighbor_part *part)
{
	part->wants_resync = true;
}

static void apply(struct neighbor_part *part, const struct neighbor_entry *in_linux)
{
	const struct ip_address *address = &in_linux->address;
	int ifindex = in_linux->ifindex;
	const struct interface_view *view = interface_find(part->interfaces, ifindex);
	bool resolved = in_linux->resolved && view != NULL && view->kind != INTERFACE_VRF;
	struct neighbor_entry *neighbor = resolved ? neighbor_intern(&part->table, address, ifindex)
	                                           : neighbor_find(&part->table, address, ifindex);

	/* Without memory it stays unresolved here, and its traffic is punted. */
	if (neighbor == NULL)
		return;
	neighbor->resolved = resolved;
	neighbor->stale = in_linux->stale;
	neighbor->generation = part->generation;
	memcpy(neighbor->mac, in_linux->mac, MAC_BYTES);
	part->listener.changed(part->listener.context, neighbor);
}

/* For a notification, or an entry of the dump. */
static void handle(const struct nlmsghdr *message, void *part)
{
	struct neighbor_entry in_linux;

	if ((message->nlmsg_type == RTM_NEWNEIGH || message->nlmsg_type == RTM_DELNEIGH) &&
	    neighbor_read(message, &in_linux))
		apply(part, &in_linux);
}

static void begin_sweep(struct neighbor_part *part)
{
	part->state = NEIGHBORS_SWEEPING;
	part->swept = (struct neighbor_entry){0};
}

static void begin_dump(struct neighbor_part *part)
{
	part->wants_resync = false;
	part->generation++;
	part->state = NEIGHBORS_DUMPING;
	netlink_begin(&part->dump, RTM_GETNEIGH, NLM_F_DUMP, sizeof(struct ndmsg));
	if (netlink_send(&part->dump) != 0)
		begin_sweep(part);
}

/* Asks about each entry that seems to have gone, as a dump that races a change can skip one. */
static void sweep(struct neighbor_part *part)
{
	const struct neighbor_table *table = &part->table;
	size_t at = neighbor_position_after(table, &part->swept);

	for (unsigned queries = 0; at < table->sorted.count && queries < QUERIES_PER_STEP;) {
		const struct neighbor_entry *neighbor = table->sorted.items[at++];

		if (!neighbor->resolved || neighbor->generation == part->generation)
			continue;
		part->swept =
			neighbor_query(&part->requests, &neighbor->address, neighbor->ifindex);
		apply(part, &part->swept);
		at = neighbor_position_after(table, &part->swept);
		queries++;
	}
	if (at == table->sorted.count)
		part->state = NEIGHBORS_IDLE;
}

bool neighbor_part_step(struct neighbor_part *part)
{
	enum backlog backlog;

	if (part->wants_resync && part->state == NEIGHBORS_IDLE)
		begin_dump(part);
	/* A part of the dump comes between the fetch and the delivery: see subscription.h. */
	backlog = subscription_fetch(&part->notifications);
	if (part->state == NEIGHBORS_DUMPING && netlink_read(&part->dump, handle, part) <= 0)
		begin_sweep(part);
	subscription_deliver(&part->notifications, handle, part);
	if (backlog == BACKLOG_LOST)
		neighbor_part_resync(part);
	if (part->state == NEIGHBORS_SWEEPING)
		sweep(part);
	return backlog == BACKLOG_REMAINS || !neighbor_part_is_settled(part);
}

/*
 * Linux sees none of the fast path's packets, so without these probes it would let a busy neighbour
 * go stale, and never notice a new MAC or its death.
 */
void neighbor_part_tick(struct neighbor_part *part)
{
	for (size_t at = 0; at < part->table.sorted.count; at++) {
		struct neighbor_entry *neighbor = part->table.sorted.items[at];

		if (neighbor->in_use && (neighbor->stale || !neighbor->resolved))
			neighbor_use(&part->requests, neighbor);
		neighbor->in_use = false;
	}
}

bool neighbor_part_is_settled(const struct neighbor_part *part)
{
	return !part->wants_resync && part->state == NEIGHBORS_IDLE;
}
