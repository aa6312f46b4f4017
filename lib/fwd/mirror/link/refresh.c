/* Reads what is outdated of the followed interfaces, and publishes what has changed. */
#include <errno.h>

#include "fwd/linux/link_survey.h"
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
	/* A change during the scan has the next begin at once. A failure waits for the tick. */
	part->outdated.views |= part->outdated.stacking;
	part->outdated.stacking |= result < 0;
}

static bool same_view(const struct interface_view *a, const struct interface_view *b)
{
	return link_equal(&a->link, &b->link) &&
	       memcmp(a->slow_causes, b->slow_causes, sizeof(a->slow_causes)) == 0 &&
	       cause_equal(&a->slow_egress, &b->slow_egress) &&
	       memcmp(a->unserved, b->unserved, sizeof(a->unserved)) == 0 &&
	       a->iface.unjudged == b->iface.unjudged &&
	       a->iface.plainly_routed == b->iface.plainly_routed;
}

/* The entry of `table` for the same twin or VLAN. Its ifindex alone may by now be another's. */
static const struct interface_view *counterpart(const struct interface_table *table,
                                                const struct interface_view *view)
{
	const struct interface_view *other = interface_find(table, view->link.ifindex);

	return other != NULL && other->iface.port == view->iface.port &&
	                       other->link.vlan == view->link.vlan
	               ? other
	               : NULL;
}

/* Publishes the view if it is new. One that the client refuses is put back as it was. */
static void follow(struct link_part *part, struct interface_view *view)
{
	const struct interface_view unknown = {.link.ifindex = view->link.ifindex,
	                                       .link.vlan = view->link.vlan,
	                                       .iface.port = view->iface.port};
	const struct interface_view *old = counterpart(&part->interfaces, view) ?: &unknown;
	const struct link *link = &view->link;

	if (same_view(view, old) && iface_at(&part->fib->ifaces, iface_id_of(&view->iface)) != NULL)
		return;
	if ((link->vlan == 0 &&
	     !part->client.twin_changed(part->client.context, view->iface.port, view)) ||
	    iface_set(&part->fib->ifaces, &view->iface) != 0) {
		struct interface_hooks hooks = view->hooks;

		*view = *old;
		view->hooks = hooks;
		part->outdated.links = true;
		return;
	}
	view_log_causes(old, view);
	part->changes.any = true;
	part->changes.came_or_went |= !old->link.exists;
	part->changes.mtu |= old->link.exists && old->link.mtu != link->mtu;
	part->changes.unnumbered_came_up |= !link->numbered && link_carries_routes(link, IPV4) &&
	                                    !link_carries_routes(&old->link, IPV4);
}

static void forget(struct link_part *part, const struct interface_view *view)
{
	const struct interface_view gone = {.iface.port = view->iface.port};

	iface_remove(&part->fib->ifaces, iface_id(view->iface.port, view->link.vlan));
	if (view->link.vlan == 0)
		part->client.twin_changed(part->client.context, view->iface.port, &gone);
	part->changes.any = part->changes.came_or_went = true;
}

/*
 * Takes `found` as the table of interfaces. It may be the present one, and needs no memory then, so
 * that a lack of it can always take transit off the fast path.
 */
static void follow_all(struct link_part *part, struct interface_table found)
{
	struct interface_table *known = &part->interfaces;

	for (size_t i = 0; i < known->count; i++) {
		if (counterpart(&found, &known->sorted[i]) == NULL)
			forget(part, &known->sorted[i]);
	}
	for (size_t i = 0; i < found.count; i++) {
		struct interface_view view = view_derive(part, &found, &found.sorted[i]);

		follow(part, &view);
		found.sorted[i] = view;
	}
	if (found.sorted != known->sorted)
		free(known->sorted);
	*known = found;
	view_log_bypassed(part);
}

/* Adds a link, with what is known of it besides. Returns false if its addresses were not read. */
static bool add_found(struct link_part *part, struct interface_table *found,
                      const struct link *link, unsigned port)
{
	struct interface_view *view = &found->sorted[found->count++];
	const struct interface_view *old;

	*view = (struct interface_view){.link = *link, .iface.port = port};
	old = counterpart(&part->interfaces, view);
	if (old != NULL) {
		view->hooks = old->hooks;
		view->link.numbered = old->link.numbered;
	} else if (link->vlan != 0) {
		cause_set(&view->hooks.stacked,
		          "the interfaces on top of it have not been read yet");
	}
	hooks_read_tcx(part->netns, link, view->hooks.tcx);
	/* Looks for its hooks if it is new, or renamed, as a cause names its interface. */
	if (old == NULL || strcmp(old->link.name, link->name) != 0)
		part->outdated.tc = part->outdated.stacking = true;
	if (old != NULL && old->link.exists && !part->outdated.numbering)
		return true;
	return link_read_numbered(&part->requests, &view->link) == 0;
}

/* The twins that are still there, and their VLANs. `sorted` is NULL if memory has run out. */
static struct interface_table table_of(struct link_part *part, const struct link_survey *survey)
{
	struct interface_table found = {calloc(survey->links.count, sizeof(*found.sorted)), 0};
	const struct link *links = survey->links.items;
	unsigned ports = part->settings.port_count;
	bool is_whole = true;

	if (found.sorted == NULL)
		return found;
	for (unsigned port = 0; port < ports; port++) {
		const struct link *twin = &links[port];

		if (!twin->exists || !part->client.is_twin(part->client.context, port, twin))
			continue;
		is_whole &= add_found(part, &found, twin, port);
		for (size_t i = ports; i < survey->links.count; i++) {
			if (links[i].parent == twin->ifindex)
				is_whole &= add_found(part, &found, &links[i], port);
		}
	}
	part->outdated.numbering = !is_whole;
	qsort(found.sorted, found.count, sizeof(*found.sorted), interface_compare);
	return found;
}

/* After a failure other than a race, the links' last state stands until the next tick. */
static struct interface_table read_links(struct link_part *part)
{
	struct interface_table found;
	struct link_survey survey;
	int result = link_survey(&part->requests, part->settings.ifindexes,
	                         part->settings.port_count, part->may_have_vlans, &survey);

	part->outdated.links = result == -EAGAIN;
	part->is_incomplete = true;
	if (result != 0)
		return part->interfaces;
	part->may_have_vlans = survey.links.count > part->settings.port_count;
	found = table_of(part, &survey);
	part->is_incomplete = found.count < survey.links.count;
	free(survey.links.items);
	return found.sorted != NULL ? found : part->interfaces;
}

void link_part_refresh(struct link_part *part)
{
	struct interface_table found = part->outdated.links ? read_links(part) : part->interfaces;

	part->outdated.views = false;
	if (part->outdated.tc)
		refresh_tc(part, &found);
	if (part->outdated.stacking || part->stacked_scan.is_running)
		refresh_stacked(part, &found);
	follow_all(part, found);
}
