#include <rte_ether.h>

#include "fwd/base/hash.h"
#include "fwd/mirror/way.h"

static const struct interface_view *interface_of(const struct member *member)
{
	return interface_find(member->way->table->interfaces, member->path.ifindex);
}

/*
 * An IPv4 path also dies with its interface's last address, and only Linux's flag tells that from
 * an interface that never had one. On any other, the link's own state is the fresher.
 */
static bool is_flagged_dead(const struct member *member, const struct link *link)
{
	return member->path.flagged_dead && !link->numbered;
}

enum member_state member_state(const struct member *member)
{
	const struct interface_view *interface = interface_of(member);
	const struct link *link;

	if (interface == NULL)
		return MEMBER_FOREIGN;
	link = &interface->link;
	if (!link_carries_routes(link, member->way->spec.family) || is_flagged_dead(member, link))
		return MEMBER_DEAD;
	if (member->path.opaque || (member->neighbor == NULL && member->way->member_count > 1))
		return MEMBER_FOREIGN;
	return member->neighbor != NULL && member->neighbor->resolved && link->carrier
	               ? MEMBER_READY
	               : MEMBER_UNRESOLVED;
}

/* For a member that is ready or unresolved. */
static struct adjacency adjacency_of(const struct member *member, bool ready)
{
	const struct interface_view *interface = interface_of(member);
	const struct way_spec *spec = &member->way->spec;
	const struct link *link = &interface->link;
	struct adjacency adjacency = {
		.kind = ADJACENCY_UNRESOLVED, .port = interface->ingress.port, .vlan = link->vlan};

	memcpy(adjacency.source, link->mac, MAC_BYTES);
	if (!ready || member->neighbor == NULL)
		return adjacency;
	memcpy(adjacency.destination, member->neighbor->mac, MAC_BYTES);
	adjacency.kind = ADJACENCY_NEIGHBOR;
	adjacency.max_frame = RTE_ETHER_HDR_LEN + link_mtu(link, spec->family, spec->mtu);
	return adjacency;
}

/* The router's own MAC is part of it, so that routers in a row do not all split flows alike. */
static uint64_t identity_of(const struct path *path, const struct adjacency *adjacency)
{
	uint64_t hash = hash_bytes(HASH_START, &path->gateway, sizeof(path->gateway));

	hash = hash_bytes(hash, adjacency->source, MAC_BYTES);
	return hash_number(hash, adjacency->port * VLAN_IDS + adjacency->vlan);
}

/* A path that is given twice counts once, with both weights. Returns the new count. */
static unsigned add_member(struct group_member *members, unsigned count,
                           const struct member *member, bool ready)
{
	struct group_member new = {.adjacency = adjacency_of(member, ready),
	                           .weight = member->path.weight};
	unsigned at = 0;

	new.identity = identity_of(&member->path, &new.adjacency);
	while (at < count && members[at].identity != new.identity)
		at++;
	if (at < count)
		new.weight += members[at].weight;
	members[at] = new;
	return RTE_MAX(count, at + 1);
}

/* A flag that may be out of date must not make a route seem gone. */
static bool may_be_alive(const struct member *member)
{
	const struct interface_view *interface = interface_of(member);

	return interface == NULL || link_carries_routes(&interface->link, member->way->spec.family);
}

static void set_choice(struct way *way, bool is_known)
{
	bool alive = !is_known || way->member_count == 0;
	int connected = 0;

	for (unsigned i = 0; i < way->member_count; i++)
		alive |= may_be_alive(&way->members[i]);
	if (is_known && way->member_count == 1 && !way->members[0].path.has_gateway &&
	    member_state(&way->members[0]) == MEMBER_UNRESOLVED)
		connected = way->members[0].path.ifindex;
	way->table->choices_changed |= alive != way->alive || connected != way->connected;
	way->alive = alive;
	way->connected = connected;
}

static bool has_slow_egress(const struct member *member)
{
	return cause_text(&interface_of(member)->slow_egress) != NULL;
}

/* Linux must get all of a group's flows, or it would share out a part of them a second time. */
static void leave_to_linux(struct group_member *members, unsigned count)
{
	for (unsigned i = 0; i < count; i++) {
		members[i].adjacency.kind = ADJACENCY_SLOW_EGRESS;
		members[i].adjacency.max_frame = 0;
	}
}

void way_publish(struct way *way)
{
	struct nexthop_table *nexthops = way->table->nexthops;
	struct group_member members[GROUP_MEMBERS_MAX];
	bool is_known = !way->orphaned && !way->unread &&
	                !(way->spec.shown_as_blackhole && way->member_count > 0);
	bool is_slow = false;
	unsigned count = 0;

	set_choice(way, is_known);
	if (way->nexthop == NEXTHOP_NONE)
		return;
	for (unsigned i = 0; is_known && i < way->member_count; i++) {
		enum member_state state = member_state(&way->members[i]);

		is_known = state != MEMBER_FOREIGN;
		if (state != MEMBER_READY && state != MEMBER_UNRESOLVED)
			continue;
		count = add_member(members, count, &way->members[i], state == MEMBER_READY);
		is_slow |= has_slow_egress(&way->members[i]);
	}
	if (is_slow)
		leave_to_linux(members, count);
	if (is_known && way->member_count == 0)
		nexthop_set(nexthops, way->nexthop,
		            &(struct adjacency){.kind = ADJACENCY_BLACKHOLE});
	else if (!is_known || count == 0)
		nexthop_set(nexthops, way->nexthop, &(struct adjacency){.kind = ADJACENCY_SLOW});
	else if (count == 1)
		nexthop_set(nexthops, way->nexthop, &members[0].adjacency);
	else
		nexthop_set_group(nexthops, way->nexthop, members, count);
}

void ways_publish_all(struct way_table *table)
{
	struct way *way;

	LIST_FOREACH(way, &table->all, of_table)
		way_publish(way);
}

void ways_publish_through(const struct neighbor *neighbor)
{
	const struct member *member;

	LIST_FOREACH(member, &neighbor->members, of_neighbor)
		way_publish(member->way);
}
