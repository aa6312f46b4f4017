#include <rte_ether.h>

#include "fwd/base/hash.h"
#include "fwd/mirror/route/rib_group.h"

static const struct interface_view *interface_of(const struct rib_nexthop *member)
{
	return interface_find(member->group->table->interfaces, member->spec.ifindex);
}

/*
 * An IPv4 nexthop also dies with its interface's last address, and only Linux's flag tells that
 * from an interface that never had one. On any other, the link's own state is the fresher.
 */
static bool is_flagged_dead(const struct rib_nexthop *member, const struct link *link)
{
	return member->spec.flagged_dead && !link->numbered;
}

/* Linux routes what it sends to a VRF's device again, in that VRF. */
static bool is_plain_way_into_vrf(const struct rib_nexthop *member,
                                  const struct interface_view *vrf)
{
	return member->group->member_count == 1 && !member->spec.has_gateway &&
	       member->group->spec.metrics.mtu == 0 && cause_text(&vrf->slow_egress) == NULL;
}

static bool is_bridged(const struct rib_nexthop *member, const struct interface_view *interface)
{
	return member->neighbor != NULL && member->neighbor->resolved &&
	       interface_bridges_to(member->group->table->interfaces, interface,
	                            member->neighbor->mac);
}

enum rib_nexthop_state rib_nexthop_state(const struct rib_nexthop *member)
{
	const struct interface_view *interface = interface_of(member);
	const struct link *link;

	if (interface == NULL || interface->is_changing_vrf)
		return RIB_NEXTHOP_FOREIGN;
	link = &interface->link;
	if (!link_carries_routes(link, member->group->spec.family) || is_flagged_dead(member, link))
		return RIB_NEXTHOP_DEAD;
	if (member->spec.opaque || (member->neighbor == NULL && member->group->member_count > 1) ||
	    is_bridged(member, interface))
		return RIB_NEXTHOP_FOREIGN;
	if (interface->kind == INTERFACE_VRF)
		return is_plain_way_into_vrf(member, interface) ? RIB_NEXTHOP_READY
		                                                : RIB_NEXTHOP_FOREIGN;
	return member->neighbor != NULL && member->neighbor->resolved &&
	                       interface_can_send(member->group->table->interfaces, interface)
	               ? RIB_NEXTHOP_READY
	               : RIB_NEXTHOP_UNRESOLVED;
}

/* For a member that is ready or unresolved. */
static struct adjacency adjacency_of(const struct rib_nexthop *member, bool ready)
{
	const struct interface_view *interface = interface_of(member);
	const struct rib_group_spec *spec = &member->group->spec;
	const struct link *link = &interface->link;
	struct adjacency adjacency = interface_adjacency(interface);

	if (interface->kind == INTERFACE_VRF)
		adjacency = (struct adjacency){.kind = ADJACENCY_VRF, .vrf = interface->iface.vrf};
	adjacency.metrics = spec->metrics;
	if (!ready || member->neighbor == NULL)
		return adjacency;
	memcpy(adjacency.destination, member->neighbor->mac, MAC_BYTES);
	adjacency.kind = ADJACENCY_NEIGHBOR;
	adjacency.max_frame = RTE_ETHER_HDR_LEN + link_mtu(link, spec->family, spec->metrics.mtu);
	return adjacency;
}

/* The router's own MAC is part of it, so that routers in a row do not all split flows alike. */
static uint64_t identity_of(const struct nexthop *nexthop, const struct adjacency *adjacency)
{
	uint64_t hash = hash_bytes(HASH_START, &nexthop->gateway, sizeof(nexthop->gateway));

	hash = hash_bytes(hash, adjacency->source, MAC_BYTES);
	return hash_number(hash, adjacency_iface_id(adjacency));
}

/* A nexthop that is given twice counts once, with both weights. Returns the new count. */
static unsigned add_member(struct group_member *members, unsigned count,
                           const struct rib_nexthop *member, bool ready)
{
	struct group_member new = {.adjacency = adjacency_of(member, ready),
	                           .weight = member->spec.weight};
	unsigned at = 0;

	new.identity = identity_of(&member->spec, &new.adjacency);
	while (at < count && members[at].identity != new.identity)
		at++;
	if (at < count)
		new.weight += members[at].weight;
	members[at] = new;
	return RTE_MAX(count, at + 1);
}

/* Ignores `flagged_dead`, which may be out of date and must not make a route seem gone. */
static bool may_be_alive(const struct rib_nexthop *member)
{
	const struct interface_view *interface = interface_of(member);

	return interface == NULL ||
	       link_carries_routes(&interface->link, member->group->spec.family);
}

static void set_choice(struct rib_group *group, bool is_known)
{
	bool alive = !is_known || group->member_count == 0;
	int connected = 0;

	for (unsigned i = 0; i < group->member_count; i++)
		alive |= may_be_alive(&group->members[i]);
	if (is_known && group->member_count == 1 && !group->members[0].spec.has_gateway &&
	    rib_nexthop_state(&group->members[0]) == RIB_NEXTHOP_UNRESOLVED)
		connected = group->members[0].spec.ifindex;
	group->table->choices_changed |= alive != group->alive || connected != group->connected;
	group->alive = alive;
	group->connected = connected;
}

static bool has_slow_egress(const struct rib_nexthop *member)
{
	return cause_text(&interface_of(member)->slow_egress) != NULL;
}

/* Punts all of a group's flows. Given only some, Linux would share those out a second time. */
static void leave_to_linux(struct group_member *members, unsigned count)
{
	for (unsigned i = 0; i < count; i++) {
		members[i].adjacency.kind = ADJACENCY_SLOW_EGRESS;
		members[i].adjacency.max_frame = 0;
	}
}

void rib_group_publish(struct rib_group *group)
{
	struct nexthop_table *nexthops = group->table->nexthops;
	struct group_member members[GROUP_MEMBERS_MAX];
	bool is_known = !group->orphaned && !group->unread &&
	                !(group->spec.shown_as_blackhole && group->member_count > 0);
	bool is_slow = false;
	unsigned count = 0;

	set_choice(group, is_known);
	if (group->fib_nexthop == NEXTHOP_NONE)
		return;
	/* No rule suppresses a blackhole, and a group that is not known may be one. */
	nexthop_set_length(nexthops, group->fib_nexthop,
	                   is_known && group->member_count > 0 ? group->spec.length_mark - 1 : -1);
	for (unsigned i = 0; is_known && i < group->member_count; i++) {
		enum rib_nexthop_state state = rib_nexthop_state(&group->members[i]);

		is_known = state != RIB_NEXTHOP_FOREIGN;
		if (state != RIB_NEXTHOP_READY && state != RIB_NEXTHOP_UNRESOLVED)
			continue;
		count = add_member(members, count, &group->members[i], state == RIB_NEXTHOP_READY);
		is_slow |= has_slow_egress(&group->members[i]);
	}
	if (is_slow)
		leave_to_linux(members, count);
	if (is_known && group->member_count == 0)
		nexthop_set(nexthops, group->fib_nexthop,
		            &(struct adjacency){.kind = ADJACENCY_BLACKHOLE});
	else if (!is_known || count == 0)
		nexthop_set(nexthops, group->fib_nexthop,
		            &(struct adjacency){.kind = ADJACENCY_SLOW,
		                                .metrics = group->spec.metrics});
	else if (count == 1)
		nexthop_set(nexthops, group->fib_nexthop, &members[0].adjacency);
	else
		nexthop_set_group(nexthops, group->fib_nexthop, members, count);
}

void rib_groups_publish_all(struct rib_group_table *table)
{
	struct rib_group *group;

	LIST_FOREACH(group, &table->all, of_table)
		rib_group_publish(group);
}

void rib_groups_publish_through(const struct neighbor_entry *neighbor)
{
	const struct rib_nexthop *member;

	LIST_FOREACH(member, &neighbor->members, of_neighbor)
		rib_group_publish(member->group);
}

/* An unresolved member of several counts too: no packet makes Linux resolve it. */
void rib_groups_mark_neighbors(struct rib_group_table *table, bool resolves_all)
{
	const struct rib_group *group;

	LIST_FOREACH(group, &table->all, of_table) {
		if (group->fib_nexthop == NEXTHOP_NONE ||
		    !nexthop_was_used(table->nexthops, group->fib_nexthop))
			continue;
		for (unsigned i = 0; i < group->member_count; i++) {
			const struct rib_nexthop *member = &group->members[i];
			enum rib_nexthop_state state = rib_nexthop_state(member);

			if (member->neighbor != NULL)
				member->neighbor->in_use |=
					state == RIB_NEXTHOP_READY ||
					(state == RIB_NEXTHOP_UNRESOLVED &&
				         (group->member_count > 1 || resolves_all));
		}
	}
}
