#include <linux/rtnetlink.h>

#include "fwd/mirror/mirror_parts.h"
#include "fwd/mirror/neighbor/neighbor_message.h"

static void apply(struct mirror *mirror, const struct neighbor_entry *news)
{
	struct neighbor_table *table = &mirror->selection.neighbors;
	struct ip_prefix host = ip_host_prefix(&news->address);
	bool resolved = news->resolved &&
	                interface_find(&mirror->selection.interfaces, news->ifindex) != NULL;
	struct neighbor_entry *neighbor =
		resolved ? neighbor_intern(table, &news->address, news->ifindex)
			 : neighbor_find(table, &news->address, news->ifindex);

	/* Without memory it stays unresolved here, and its traffic is punted. */
	if (neighbor == NULL)
		return;
	neighbor->resolved = resolved;
	neighbor->stale = news->stale;
	neighbor->generation = mirror->neighbor_generation;
	memcpy(neighbor->mac, news->mac, MAC_BYTES);
	rib_groups_publish_through(neighbor);
	neighbor_let_go(table, neighbor);
	select_prefix(&mirror->selection, &host);
}

void mirror_neighbor_news(struct mirror *mirror, const struct nlmsghdr *message)
{
	struct neighbor_entry news;

	if (neighbor_read(message, &news))
		apply(mirror, &news);
}

static void take_dumped(const struct nlmsghdr *message, void *mirror)
{
	mirror_neighbor_news(mirror, message);
}

void mirror_neighbors_resync(struct mirror *mirror)
{
	struct netlink *netlink = &mirror->sockets[ASK_OF_LINKS];
	const struct neighbor_table *table = &mirror->selection.neighbors;

	mirror->neighbor_generation++;
	mirror->neighbors_lost = false;
	netlink_begin(netlink, RTM_GETNEIGH, NLM_F_DUMP, sizeof(struct ndmsg));
	netlink_call(netlink, take_dumped, mirror);
	/*
	 * A dump that races a change can skip an entry, so ask about each that seems to have gone.
	 */
	for (size_t at = 0; at < table->count;) {
		const struct neighbor_entry *neighbor = table->sorted[at++];
		struct neighbor_entry news;

		if (!neighbor->resolved || neighbor->generation == mirror->neighbor_generation)
			continue;
		news = neighbor_query(netlink, &neighbor->address, neighbor->ifindex);
		apply(mirror, &news);
		at = neighbor_position(table, &news.address);
	}
}

/*
 * Linux sees none of the fast path's packets, so it would let a busy neighbour go stale and never
 * notice a new MAC or its death. Nor would it resolve a group's member while the others carry all.
 */
void mirror_neighbors_confirm(struct mirror *mirror)
{
	const struct neighbor_table *table = &mirror->selection.neighbors;
	const struct rib_group *group;

	LIST_FOREACH(group, &mirror->selection.groups.all, of_table) {
		if (group->fib_nexthop == NEXTHOP_NONE ||
		    !nexthop_was_used(&mirror->selection.fib->nexthops, group->fib_nexthop))
			continue;
		for (unsigned i = 0; i < group->member_count; i++) {
			const struct rib_nexthop *member = &group->members[i];
			enum rib_nexthop_state state = rib_nexthop_state(member);

			if (member->neighbor != NULL)
				member->neighbor->in_use |= state == RIB_NEXTHOP_READY ||
				                            (state == RIB_NEXTHOP_UNRESOLVED &&
				                             group->member_count > 1);
		}
	}
	for (size_t at = 0; at < table->count; at++) {
		struct neighbor_entry *neighbor = table->sorted[at];

		if (neighbor->in_use && (neighbor->stale || !neighbor->resolved))
			neighbor_use(&mirror->sockets[ASK_OF_LINKS], neighbor);
		neighbor->in_use = false;
	}
}
