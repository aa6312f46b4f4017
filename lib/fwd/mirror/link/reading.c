/*
 * Reads the links that are outdated, and looks for new ones. The twins and their bonds are read
 * every time. A dump only discovers links: that one has gone is learned by asking for it, so a dump
 * that races a change holds up nothing.
 */
#include <errno.h>

#include "fwd/linux/link_survey.h"
#include "fwd/mirror/link/link_part.h"

struct link_reading {
	struct link_part *part;
	struct link_survey survey;
	size_t sorted; /* how many of its links are in order */
	int failure;   /* the first -errno */
	bool has_gaps;
};

static void note(struct link_reading *reading, int result)
{
	reading->has_gaps |= result == -EAGAIN;
	if (reading->failure == 0 && result != -EAGAIN)
		reading->failure = result;
}

static int compare_links(const void *a, const void *b)
{
	int one = ((const struct link *)a)->ifindex, other = ((const struct link *)b)->ifindex;

	return (one > other) - (one < other);
}

/* Keeps one of each. */
static void sort(struct link_reading *reading)
{
	struct link *links = reading->survey.links.items;
	size_t kept = 0;

	if (reading->survey.links.count == 0)
		return;
	qsort(links, reading->survey.links.count, sizeof(*links), compare_links);
	for (size_t i = 0; i < reading->survey.links.count; i++) {
		if (kept == 0 || links[kept - 1].ifindex != links[i].ifindex)
			links[kept++] = links[i];
	}
	reading->sorted = reading->survey.links.count = kept;
}

/* Whether it was there at the last sorting. */
static bool has_read(const struct link_reading *reading, int ifindex)
{
	return reading->sorted > 0 &&
	       bsearch(&(struct link){.ifindex = ifindex}, reading->survey.links.items,
	               reading->sorted, sizeof(struct link), compare_links) != NULL;
}

static void read_one(struct link_reading *reading, int ifindex)
{
	if (reading->failure == 0 && !has_read(reading, ifindex))
		note(reading, link_survey_add(&reading->survey, &reading->part->requests, ifindex));
}

static void read_twins_and_bonds(struct link_reading *reading)
{
	const struct link_settings *settings = &reading->part->settings;
	int bonds[PORTS_MAX] = {0};

	for (unsigned port = 0; port < settings->port_count; port++)
		read_one(reading, settings->ifindexes[port]);
	for (size_t i = 0; i < reading->survey.links.count; i++) {
		if (reading->survey.links.items[i].master_kind == LINK_BOND)
			bonds[i] = reading->survey.links.items[i].master;
	}
	for (unsigned i = 0; i < PORTS_MAX; i++) {
		if (bonds[i] == 0)
			continue;
		/* A bond that was not followed may have anything on it. */
		reading->part->outdated.stacks |=
			interface_find(&reading->part->interfaces, bonds[i]) == NULL;
		sort(reading);
		read_one(reading, bonds[i]);
	}
}

static void discover(struct link_reading *reading, enum link_kind kind)
{
	struct link_part *part = reading->part;
	size_t before = reading->survey.links.count;
	int result;

	if (!part->may_have[kind])
		return;
	result = link_survey_add_kind(&reading->survey, &part->requests, kind);
	part->may_have[kind] = result != 0 || reading->survey.links.count > before;
	note(reading, result);
}

static bool needs_reading(const struct link_part *part, const struct interface_view *view)
{
	return view->is_outdated ||
	       (view->kind == INTERFACE_VRF ? part->outdated.vrfs : part->outdated.stacks);
}

static void read_others(struct link_reading *reading)
{
	const struct link_part *part = reading->part;

	if (part->outdated.stacks) {
		discover(reading, LINK_VLAN);
		discover(reading, LINK_MACVLAN);
	}
	if (part->outdated.vrfs)
		discover(reading, LINK_VRF);
	sort(reading);
	for (size_t i = 0; i < part->interfaces.count; i++) {
		if (needs_reading(part, &part->interfaces.sorted[i]))
			read_one(reading, part->interfaces.sorted[i].link.ifindex);
	}
	for (size_t i = 0; i < part->new_vrfs.count; i++)
		read_one(reading, part->new_vrfs.items[i]);
	sort(reading);
	/* An interface may have joined a VRF whose notification still waits. */
	for (size_t i = 0; i < reading->sorted; i++) {
		const struct link *link = &reading->survey.links.items[i];

		if (link->master_kind == LINK_VRF &&
		    interface_find(&part->interfaces, link->master) == NULL)
			read_one(reading, link->master);
	}
	note(reading, link_survey_finish(&reading->survey, &reading->part->requests, part->netns));
	sort(reading);
}

/* A view of each link that was read and is there, and of the known ones that were not read. */
static struct interface_table merge(const struct link_reading *reading)
{
	const struct interface_table *known = &reading->part->interfaces;
	struct interface_table found = {
		.sorted = malloc((known->count + reading->sorted + 1) * sizeof(*found.sorted)),
		.bridged = known->bridged};
	size_t old = 0, new = 0;

	while (found.sorted != NULL && (old < known->count || new < reading->sorted)) {
		int order = old == known->count ? 1
		            : new == reading->sorted
		                    ? -1
		                    : compare_links(&known->sorted[old].link,
		                                    &reading->survey.links.items[new]);
		const struct link *link =
			order < 0 ? &known->sorted[old].link : &reading->survey.links.items[new];

		if (link->exists)
			found.sorted[found.count++] =
				(struct interface_view){.link = *link, .kind = INTERFACE_KINDS};
		old += order <= 0;
		new += order >= 0;
	}
	return found;
}

static void find_foreign_member(struct link_reading *reading, const struct interface_table *found,
                                struct interface_view *bond)
{
	struct link_survey members = {0};
	int result =
		link_survey_add_members(&members, &reading->part->requests, bond->link.ifindex);

	if (result == 0)
		bond->foreign_member = (struct foreign_member){0};
	for (size_t i = 0; i < members.links.count; i++) {
		const struct link *link = &members.links.items[i];
		const struct interface_view *view = interface_find(found, link->ifindex);

		if (view == NULL || view->kind != INTERFACE_TWIN) {
			bond->foreign_member.ifindex = link->ifindex;
			memcpy(bond->foreign_member.name, link->name, LINK_NAME_BYTES);
		}
	}
	free(members.links.items);
	note(reading, result);
}

/* Gives a view what was known of it besides its link, and has the rest looked for. */
static void complete(struct link_reading *reading, const struct interface_table *found,
                     struct interface_view *view)
{
	struct link_part *part = reading->part;
	const struct interface_view *old = view_counterpart(&part->interfaces, view);
	bool is_vrf = view->kind == INTERFACE_VRF;

	if (old != NULL) {
		view->hooks = old->hooks;
		view->link.numbered = old->link.numbered;
		view->foreign_member = old->foreign_member;
	} else if (view->kind != INTERFACE_TWIN && !is_vrf) {
		cause_set(&view->hooks.stacked,
		          "the interfaces on top of it have not been read yet");
	}
	view->is_changing_vrf = link_vrf(&view->link) != (old != NULL ? link_vrf(&old->link) : 0) ||
	                        (old != NULL && old->is_changing_vrf);
	/* Looks for its hooks if it is new, or renamed, as a cause names its interface. */
	if (old == NULL || strcmp(old->link.name, view->link.name) != 0) {
		part->outdated.tc = true;
		part->outdated.stacking |= !is_vrf;
	}
	if (has_read(reading, view->link.ifindex))
		hooks_read_tcx(part->netns, &view->link, view->hooks.tcx);
	if (view->kind == INTERFACE_BOND && part->outdated.stacks)
		find_foreign_member(reading, found, view);
	if (!is_vrf && (old == NULL || !old->link.exists || old->is_numbering_outdated)) {
		view->is_numbering_outdated = link_read_numbered(&part->requests, &view->link) != 0;
		part->is_incomplete |= view->is_numbering_outdated;
	}
}

struct interface_table link_part_read(struct link_part *part)
{
	struct link_reading reading = {.part = part};
	struct interface_table found = {0};

	read_twins_and_bonds(&reading);
	read_others(&reading);
	if (reading.failure == 0)
		found = merge(&reading);
	if (found.sorted != NULL) {
		part->is_incomplete = !link_part_place(part, &found);
		for (size_t i = 0; i < found.count; i++)
			complete(&reading, &found, &found.sorted[i]);
		part->new_vrfs.count = part->vrf_changes = 0;
		part->outdated.vrfs &= reading.has_gaps;
	}
	free(reading.survey.links.items);
	/* After a race it tries again at once. After any other failure, at the next tick. */
	part->outdated.links = part->outdated.stacks = reading.has_gaps && found.sorted != NULL;
	part->is_incomplete |= found.sorted == NULL || reading.failure != 0;
	return found.sorted != NULL ? found : part->interfaces;
}
