/* Decides which links are followed, and gives each its place in the workers' table of ifaces. */
#include "fwd/base/log.h"
#include "fwd/mirror/link/link_part.h"

/* The numbers of bonds, macvlans or VRFs, which count from 1. */
struct number_pool {
	unsigned most;
	uint16_t *last; /* that was given */
	bool is_taken[VLAN_IDS];
};

struct placing {
	struct link_part *part;
	struct interface_table *found;
	bool is_whole;
	unsigned crowded_kinds;
};

static unsigned number_of(const struct interface_view *view)
{
	if (view->kind == INTERFACE_BOND)
		return view->iface.port - PORTS_MAX + 1;
	return view->kind == INTERFACE_VRF ? view->iface.vrf : view->iface.macvlan;
}

/* The number of an interface that has just gone counts as taken: adjacencies still lead to it. */
static void pool_init(struct number_pool *pool, struct link_part *part, enum interface_kind kind,
                      unsigned most)
{
	*pool = (struct number_pool){.most = most, .last = &part->last_numbers[kind]};
	for (const struct interface_view *view = interface_next(&part->interfaces, NULL, kind);
	     view != NULL; view = interface_next(&part->interfaces, view, kind))
		pool->is_taken[number_of(view)] = true;
}

static void note_crowded(struct placing *placing, const struct link *link, enum interface_kind kind,
                         unsigned most)
{
	static const char *const names[INTERFACE_KINDS] = {[INTERFACE_BOND] = "bonds",
	                                                   [INTERFACE_MACVLAN] = "macvlans",
	                                                   [INTERFACE_VRF] = "VRFs"};

	if (!((placing->part->crowded_kinds | placing->crowded_kinds) >> kind & 1))
		log_warning(
			"fwd follows at most %u %s, so %s and any further ones are left to Linux",
			most, names[kind], link->name);
	placing->crowded_kinds |= 1u << kind;
	placing->is_whole = false;
}

/* The number that the link had as this kind, or else the next free one, or 0 if none is. */
static unsigned number_for(struct placing *placing, struct number_pool *pool,
                           const struct link *link, enum interface_kind kind)
{
	const struct interface_view *old =
		interface_find(&placing->part->interfaces, link->ifindex);

	if (old != NULL && old->kind == kind && old->link.parent == link->parent &&
	    old->link.vrf_table == link->vrf_table)
		return number_of(old);
	for (unsigned tries = 0; tries < pool->most; tries++) {
		*pool->last = *pool->last % pool->most + 1;
		if (!pool->is_taken[*pool->last]) {
			pool->is_taken[*pool->last] = true;
			return *pool->last;
		}
	}
	note_crowded(placing, link, kind, pool->most);
	pool->most = 0; /* spares the others the search */
	return 0;
}

static bool is_unplaced(const struct interface_view *view, enum link_kind kind)
{
	return view != NULL && view->kind == INTERFACE_KINDS && view->link.kind == kind;
}

static void place_twins_and_bonds(struct placing *placing)
{
	struct link_part *part = placing->part;
	struct interface_table *found = placing->found;
	struct number_pool pool;

	for (unsigned port = 0; port < part->settings.port_count; port++) {
		struct interface_view *twin = interface_find(found, part->settings.ifindexes[port]);

		if (twin == NULL ||
		    !part->client.is_twin(part->client.context, port, &twin->link)) {
			placing->is_whole = false;
			continue;
		}
		twin->kind = INTERFACE_TWIN;
		twin->iface.port = port;
		found->twins[port] = twin->link.ifindex;
	}
	pool_init(&pool, part, INTERFACE_BOND, BONDS_MAX);
	for (unsigned port = 0; port < part->settings.port_count; port++) {
		const struct interface_view *twin = interface_find(found, found->twins[port]);
		struct interface_view *bond =
			twin != NULL ? interface_find(found, twin->link.master) : NULL;
		unsigned number = is_unplaced(bond, LINK_BOND)
		                          ? number_for(placing, &pool, &bond->link, INTERFACE_BOND)
		                          : 0;

		if (number == 0)
			continue;
		bond->kind = INTERFACE_BOND;
		bond->iface.port = PORTS_MAX + number - 1;
	}
}

/* What a link that is to become a VLAN or macvlan is on, if it can be followed there; or NULL. */
static const struct interface_view *lower_for(const struct interface_table *found,
                                              const struct interface_view *view,
                                              enum interface_kind kind)
{
	const struct interface_view *lower = interface_find(found, view->link.parent);

	return lower != NULL && lower->kind < kind ? lower : NULL;
}

static void place_vlans(const struct interface_table *found)
{
	for (size_t i = 0; i < found->count; i++) {
		struct interface_view *view = &found->sorted[i];
		const struct interface_view *lower = lower_for(found, view, INTERFACE_VLAN);

		if (!is_unplaced(view, LINK_VLAN) || lower == NULL)
			continue;
		view->kind = INTERFACE_VLAN;
		view->iface.port = lower->iface.port;
		view->iface.vlan = view->link.vlan;
	}
}

static void place_macvlans(struct placing *placing)
{
	const struct interface_table *found = placing->found;
	struct number_pool pool;

	pool_init(&pool, placing->part, INTERFACE_MACVLAN, MACVLANS_MAX);
	for (size_t i = 0; i < found->count; i++) {
		struct interface_view *view = &found->sorted[i], *lower;

		if (!is_unplaced(view, LINK_MACVLAN) ||
		    lower_for(found, view, INTERFACE_MACVLAN) == NULL)
			continue;
		view->iface.macvlan = number_for(placing, &pool, &view->link, INTERFACE_MACVLAN);
		if (view->iface.macvlan == 0)
			continue;
		view->kind = INTERFACE_MACVLAN;
		lower = interface_lower(found, view);
		view->iface.port = lower->iface.port;
		view->iface.vlan = lower->iface.vlan;
		lower->iface.has_macvlans = true;
	}
}

static void place_vrfs(struct placing *placing)
{
	struct number_pool pool;

	pool_init(&pool, placing->part, INTERFACE_VRF, VRFS_MAX);
	for (size_t i = 0; i < placing->found->count; i++) {
		struct interface_view *view = &placing->found->sorted[i];

		if (!is_unplaced(view, LINK_VRF))
			continue;
		view->iface.vrf = number_for(placing, &pool, &view->link, INTERFACE_VRF);
		view->iface.is_vrf = true;
		if (view->iface.vrf != 0)
			view->kind = INTERFACE_VRF;
	}
}

bool link_part_place(struct link_part *part, struct interface_table *found)
{
	struct placing placing = {part, found, true, 0};
	size_t kept = 0;

	place_twins_and_bonds(&placing);
	place_vlans(found);
	place_macvlans(&placing);
	place_vrfs(&placing);
	for (size_t i = 0; i < found->count; i++) {
		if (found->sorted[i].kind != INTERFACE_KINDS && kept++ != i)
			found->sorted[kept - 1] = found->sorted[i];
	}
	found->count = kept;
	part->crowded_kinds = placing.crowded_kinds;
	return placing.is_whole;
}
