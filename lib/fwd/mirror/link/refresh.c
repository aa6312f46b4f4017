/* Brings the followed interfaces' links and hooks together, and publishes what has changed. */
#include "fwd/mirror/link/link_part.h"

static struct interface_hooks *hooks_of(void *table, int ifindex, const struct link **link)
{
	struct interface_view *view = interface_find(table, ifindex);

	if (view == NULL)
		return NULL;
	*link = &view->link;
	return &view->hooks;
}

static struct interface_hooks *hooks_at(void *context, size_t nth, const struct link **link)
{
	struct interface_table *table = context;

	if (nth >= table->count)
		return NULL;
	*link = &table->sorted[nth].link;
	return &table->sorted[nth].hooks;
}

static void refresh_tc(struct link_part *part, struct interface_table *table)
{
	int result;

	for (size_t i = 0; i < table->count; i++)
		memset(table->sorted[i].hooks.tc, 0, sizeof(table->sorted[i].hooks.tc));
	result = hooks_find_tc(&part->requests, hooks_of, table);
	for (size_t i = 0; result != 0 && i < table->count; i++) {
		for (int direction = 0; direction < DIRECTIONS; direction++)
			cause_set(&table->sorted[i].hooks.tc[direction],
			          "the qdiscs and filters could not be read: %s",
			          strerror(-result));
	}
	part->outdated.tc = result != 0;
}

/* Takes a step of the scan. Its findings replace the last ones only at its end. */
static void refresh_stacked(struct link_part *part, struct interface_table *table)
{
	int result;

	if (!part->stacked_scan.is_running)
		part->outdated.stacking = false;
	result = stacked_scan_step(&part->stacked_scan,
	                           (struct stacked_subjects){hooks_of, hooks_at, table});
	if (result > 0)
		return;
	for (size_t i = 0; i < table->count; i++) {
		struct interface_hooks *hooks = &table->sorted[i].hooks;

		if (result < 0)
			cause_set(&hooks->stacked_so_far,
			          "the interfaces on top of it could not be read: %s",
			          strerror(-result));
		hooks->stacked = hooks->stacked_so_far;
		hooks->stacked_so_far = (struct cause){0};
	}
	if (result == 0)
		part->changes.any |= stacked_scan_take_bridged(&part->stacked_scan, &part->bridged);
	/* A change during the scan has the next begin at once. A failure waits for the tick. */
	part->outdated.views |= part->outdated.stacking;
	part->outdated.stacking |= result < 0;
}

/* Compares what does not follow from the link alone. */
static bool same_iface(const struct iface *a, const struct iface *b)
{
	return a->port == b->port && a->vlan == b->vlan && a->has_macvlans == b->has_macvlans &&
	       a->promiscuous == b->promiscuous && a->bond == b->bond && a->members == b->members &&
	       a->vrf == b->vrf && a->vrf_table == b->vrf_table &&
	       a->fast_families == b->fast_families && a->plainly_routed == b->plainly_routed &&
	       a->unjudged == b->unjudged && a->unserved == b->unserved;
}

static bool same_view(const struct interface_view *a, const struct interface_view *b)
{
	return link_equal(&a->link, &b->link) && same_iface(&a->iface, &b->iface) &&
	       memcmp(a->slow_causes, b->slow_causes, sizeof(a->slow_causes)) == 0 &&
	       cause_equal(&a->slow_egress, &b->slow_egress) &&
	       memcmp(a->unserved, b->unserved, sizeof(a->unserved)) == 0;
}

const struct interface_view *view_counterpart(const struct interface_table *table,
                                              const struct interface_view *view)
{
	const struct interface_view *other = interface_find(table, view->link.ifindex);

	return other != NULL && iface_id_of(&other->iface) == iface_id_of(&view->iface) ? other
	                                                                                : NULL;
}

/* A view that holds only the place of one that has not been published. */
static struct interface_view placeholder(const struct interface_view *view)
{
	const struct iface *iface = &view->iface;

	return (struct interface_view){
		.link = {.ifindex = view->link.ifindex, .parent = view->link.parent},
		.kind = view->kind,
		.iface = {.port = iface->port,
	                  .vlan = iface->vlan,
	                  .macvlan = iface->macvlan,
	                  .is_vrf = iface->is_vrf,
	                  .vrf = iface->is_vrf ? iface->vrf : 0}};
}

static void note_change(struct link_changes *changes, const struct interface_view *old,
                        const struct interface_view *view)
{
	const struct link *link = &view->link;
	bool came_or_went = old->link.exists != link->exists;

	changes->any = true;
	changes->came_or_went |= came_or_went && view->kind != INTERFACE_VRF;
	changes->vrfs |= old->iface.vrf_ifindex != view->iface.vrf_ifindex;
	changes->mtu |= !came_or_went && old->link.mtu != link->mtu;
	changes->unnumbered_came_up |= !link->numbered && link_carries_routes(link, IPV4) &&
	                               !link_carries_routes(&old->link, IPV4);
}

/* Publishes the view if it is new. One that the client refuses is put back as it was. */
static void follow(struct link_part *part, const struct interface_table *found,
                   struct interface_view *view)
{
	const struct interface_view *old = view_counterpart(&part->interfaces, view);
	struct interface_view unknown;

	if (old != NULL && same_view(view, old) &&
	    iface_at(&part->fib->ifaces, iface_id_of(&view->iface)) != NULL)
		return;
	if (old == NULL) {
		unknown = placeholder(view);
		old = &unknown;
	}
	if ((view->kind == INTERFACE_TWIN &&
	     !part->client.twin_changed(part->client.context, view->iface.port, view)) ||
	    iface_set(&part->fib->ifaces, &view->iface) != 0) {
		struct interface_hooks hooks = view->hooks;

		*view = *old;
		view->hooks = hooks;
		view->is_outdated = part->outdated.links = true;
		return;
	}
	view_log_changes(found, old, view);
	note_change(&part->changes, old, view);
}

static void forget(struct link_part *part, const struct interface_view *view)
{
	const struct interface_view gone = {.kind = view->kind, .iface.port = view->iface.port};

	iface_remove(&part->fib->ifaces, iface_id_of(&view->iface));
	if (view->kind == INTERFACE_TWIN)
		part->client.twin_changed(part->client.context, view->iface.port, &gone);
	note_change(&part->changes, view, &gone);
}

/*
 * Takes `found` as the table of interfaces. It may be the present one, and needs no memory then, so
 * that a lack of it can always take transit off the fast path.
 */
static void follow_all(struct link_part *part, struct interface_table found)
{
	struct interface_table *known = &part->interfaces;

	for (size_t i = 0; i < known->count; i++) {
		if (view_counterpart(&found, &known->sorted[i]) == NULL)
			forget(part, &known->sorted[i]);
	}
	iface_begin_batch(&part->fib->ifaces);
	for (size_t i = 0; i < found.count; i++) {
		struct interface_view view = view_derive(part, &found, &found.sorted[i]);

		follow(part, &found, &view);
		found.sorted[i] = view;
		part->has_vrf_changers |= view.is_changing_vrf;
	}
	part->is_incomplete |= iface_end_batch(&part->fib->ifaces) != 0;
	if (found.sorted != known->sorted)
		free(known->sorted);
	*known = found;
	view_log_bypassed(part);
	if (part->changes.any && part->client.interfaces_changed != NULL)
		part->client.interfaces_changed(part->client.context, known);
}

void link_part_refresh(struct link_part *part)
{
	const bool has_news = part->outdated.links || part->outdated.views || part->outdated.tc;
	struct interface_table found;

	/* One that lacked a number is known only to a survey of all links. */
	if (part->outdated.links && part->crowded_kinds != 0)
		part->outdated.stacks = part->outdated.vrfs = true;
	found = part->outdated.links ? link_part_read(part) : part->interfaces;
	part->outdated.views = false;
	if (part->outdated.tc)
		refresh_tc(part, &found);
	if (part->outdated.stacking || part->stacked_scan.is_running)
		refresh_stacked(part, &found);
	/* A scan changes no view before its end, and takes a step for every few interfaces. */
	if (has_news || !part->stacked_scan.is_running)
		follow_all(part, found);
}
