#include "fwd/mirror/route/rib_group.h"

#include <errno.h>
#include <search.h>

#include "fwd/base/log.h"
#include "fwd/mirror/route/nexthop_object.h"

static int compare_specs(const void *left, const void *right)
{
	const struct rib_group_spec *a = left, *b = right;
	int order = memcmp(
		a, b, offsetof(struct rib_group_spec, nexthop_count) + sizeof(a->nexthop_count));

	return order != 0 || a->nexthop_count == 0
	               ? order
	               : memcmp(a->nexthops, b->nexthops, a->nexthop_count * sizeof(*a->nexthops));
}

static void free_members(struct rib_group_table *table, struct rib_nexthop *members, unsigned count)
{
	for (unsigned i = 0; i < count; i++) {
		if (members[i].neighbor == NULL)
			continue;
		LIST_REMOVE(&members[i], of_neighbor);
		neighbor_let_go(table->neighbors, members[i].neighbor);
	}
	free(members);
}

static void set_members(struct rib_group *group, const struct nexthop *nexthops, unsigned count)
{
	struct rib_nexthop *members = count > 0 ? calloc(count, sizeof(*members)) : NULL;

	group->unread = count > 0 && members == NULL;
	if (group->unread)
		count = 0;
	for (unsigned i = 0; i < count; i++) {
		const struct nexthop *nexthop = &nexthops[i];
		struct neighbor_entry *neighbor =
			nexthop->has_gateway ? neighbor_intern(group->table->neighbors,
		                                               &nexthop->gateway, nexthop->ifindex)
					     : NULL;

		members[i] = (struct rib_nexthop){
			.spec = *nexthop, .group = group, .neighbor = neighbor};
		if (neighbor != NULL)
			LIST_INSERT_HEAD(&neighbor->members, &members[i], of_neighbor);
		group->unread |= nexthop->has_gateway && neighbor == NULL;
	}
	free_members(group->table, group->members, group->member_count);
	group->members = members;
	group->member_count = count;
	group->table->lengths_changed |= group->routes_of_length != NULL;
}

static void unindex(struct rib_group *group)
{
	if (group->indexed)
		tdelete(&group->spec, &group->table->index, compare_specs);
	group->indexed = false;
}

/* Marks the object as gone for good: routes to a later one of the same id get another group. */
static void orphan(struct rib_group *group)
{
	unindex(group);
	group->orphaned = group->table->has_new_orphans = true;
	set_members(group, NULL, 0);
}

static void read_members(struct rib_group *group)
{
	struct nexthop_list list;
	int result;

	if (group->spec.nexthop_id == 0) {
		set_members(group, group->spec.nexthops, group->spec.nexthop_count);
		return;
	}
	group->last_read_at = ++group->table->clock;
	result = nexthop_object_query(group->table->netlink, group->spec.nexthop_id, &list);
	set_members(group, list.nexthops, result == 0 ? list.count : 0);
	group->unread |= result != 0;
	/* Leaves it in the index, for the other routes to it whose notifications still wait. */
	if (result == -ENOENT)
		group->orphaned = group->table->has_new_orphans = true;
}

struct rib_group *rib_group_acquire(struct rib_group_table *table,
                                    const struct rib_group_spec *spec)
{
	struct rib_group **found = tfind(spec, &table->index, compare_specs), *group;
	const bool counts_routes = spec->nexthop_id != 0 && spec->family == IPV6;
	bool choices_changed = table->choices_changed;

	if (found != NULL)
		return rib_group_hold(*found);
	group = malloc(sizeof(*group) + spec->nexthop_count * sizeof(*spec->nexthops));
	if (group == NULL)
		return NULL;
	*group = (struct rib_group){.spec = *spec, .table = table, .uses = 1, .indexed = true};
	for (unsigned i = 0; i < spec->nexthop_count; i++)
		group->nexthops[i] = spec->nexthops[i];
	group->spec.nexthops = group->nexthops;
	if (counts_routes)
		group->routes_of_length = calloc(IPV6_PREFIX_LENGTHS, sizeof(uint32_t));
	if ((counts_routes && group->routes_of_length == NULL) ||
	    tsearch(&group->spec, &table->index, compare_specs) == NULL) {
		free(group->routes_of_length);
		free(group);
		return NULL;
	}
	LIST_INSERT_HEAD(&table->all, group, of_table);
	if (spec->nexthop_id != 0)
		LIST_INSERT_HEAD(&table->objects, group, of_objects);
	read_members(group);
	group->first_read_at = group->last_read_at;
	rib_group_publish(group);
	table->choices_changed = choices_changed;
	return group;
}

struct rib_group *rib_group_hold(struct rib_group *group)
{
	if (group != NULL)
		group->uses++;
	return group;
}

void rib_group_count_route(struct rib_group *group, unsigned length, int change)
{
	uint32_t *count;

	if (group == NULL || group->routes_of_length == NULL)
		return;
	count = &group->routes_of_length[length];
	group->table->lengths_changed |= *count == 0 || *count + change == 0;
	*count += change;
	for (unsigned i = 0; *count == 0 && i < rib_group_cache_count(group); i++) {
		const struct departed_route route = {rib_group_cache_id(group, i), length};

		group->table->misses_departed |= !array_push(&group->table->departed, route);
	}
}

void rib_groups_forget_departed(struct rib_group_table *table)
{
	table->lengths_changed |= table->departed.count > 0 || table->misses_departed;
	table->departed.count = 0;
	table->misses_departed = false;
}

static void destroy(struct rib_group *group)
{
	unindex(group);
	LIST_REMOVE(group, of_table);
	if (group->spec.nexthop_id != 0)
		LIST_REMOVE(group, of_objects);
	free_members(group->table, group->members, group->member_count);
	free(group->routes_of_length);
	free(group);
}

void rib_group_release(struct rib_group *group)
{
	if (group == NULL || --group->uses > 0)
		return;
	if (group->fib_nexthop != NEXTHOP_NONE) {
		group->table->by_fib_nexthop[group->fib_nexthop] = NULL;
		nexthop_release(group->table->nexthops, group->fib_nexthop);
	}
	destroy(group);
}

void rib_group_table_clear(struct rib_group_table *table)
{
	for (struct rib_group *group = LIST_FIRST(&table->all), *next; group != NULL;
	     group = next) {
		next = LIST_NEXT(group, of_table);
		destroy(group);
	}
	free(table->departed.items);
}

uint16_t rib_group_into_fib_nexthop(struct rib_group *group)
{
	struct rib_group_table *table;

	if (group == NULL)
		return NEXTHOP_SLOW;
	if (group->fib_nexthop != NEXTHOP_NONE)
		return group->fib_nexthop;
	table = group->table;
	group->fib_nexthop = nexthop_take(table->nexthops);
	if (group->fib_nexthop != NEXTHOP_NONE) {
		table->by_fib_nexthop[group->fib_nexthop] = group;
		rib_group_publish(group);
		return group->fib_nexthop;
	}
	if (!table->out_of_nexthops)
		log_warning(
			"no room for more than %u next hops; traffic to others goes through Linux",
			nexthop_count(table->nexthops));
	table->out_of_nexthops = true;
	rib_group_release(group);
	return NEXTHOP_SLOW;
}

void rib_group_release_fib_nexthop(struct rib_group_table *table, uint16_t nexthop)
{
	rib_group_release(table->by_fib_nexthop[nexthop]);
}

static void reread(struct rib_group *group)
{
	bool was_blackhole = group->spec.shown_as_blackhole && group->member_count == 0;

	if (!group->orphaned)
		read_members(group);
	if (group->orphaned)
		orphan(group);
	/* Only a dump tells whether the routes or just their object were blackholes. */
	group->table->needs_resync |= was_blackhole && group->member_count > 0;
	rib_group_publish(group);
}

static bool involves_object(const struct rib_group *group, uint32_t id)
{
	bool involved = group->spec.nexthop_id == id;

	for (unsigned i = 0; i < group->member_count; i++)
		involved |= group->members[i].spec.nexthop_id == id;
	return involved;
}

void rib_groups_reread_object(struct rib_group_table *table, uint32_t id)
{
	struct rib_group *group;

	LIST_FOREACH(group, &table->objects, of_objects) {
		if (group->indexed && involves_object(group, id))
			reread(group);
	}
}

void rib_groups_reread_objects(struct rib_group_table *table)
{
	struct rib_group *group;

	LIST_FOREACH(group, &table->objects, of_objects) {
		if (group->indexed)
			reread(group);
	}
}

void rib_groups_retry(struct rib_group_table *table)
{
	struct rib_group *group;

	/* Selects all again only with room to spare, or a full table would be walked every tick. */
	if (table->out_of_nexthops && nexthop_count(table->nexthops) < NEXTHOPS - NEXTHOPS / 16) {
		table->out_of_nexthops = false;
		table->choices_changed = true;
	}
	LIST_FOREACH(group, &table->all, of_table) {
		if (group->unread && group->indexed)
			reread(group);
	}
}

void rib_groups_forget_object(struct rib_group_table *table, uint32_t id)
{
	struct rib_group *group;

	LIST_FOREACH(group, &table->objects, of_objects) {
		if (group->spec.nexthop_id == id && group->indexed) {
			orphan(group);
			rib_group_publish(group);
		}
	}
}

void rib_groups_lose_objects_on(struct rib_group_table *table, int ifindex)
{
	struct nexthop_list kept;
	struct rib_group *group;

	LIST_FOREACH(group, &table->objects, of_objects) {
		kept.count = 0;
		for (unsigned i = 0; i < group->member_count; i++) {
			if (group->members[i].spec.ifindex != ifindex)
				nexthop_list_add(&kept, &group->members[i].spec);
		}
		if (kept.count == group->member_count)
			continue;
		if (kept.count > 0)
			set_members(group, kept.nexthops, kept.count);
		else
			orphan(group);
		rib_group_publish(group);
	}
}

bool rib_groups_have_orphans(const struct rib_group_table *table)
{
	const struct rib_group *group;

	LIST_FOREACH(group, &table->objects, of_objects) {
		if (group->orphaned)
			return true;
	}
	return false;
}

bool rib_groups_have_dead(const struct rib_group_table *table)
{
	const struct rib_group *group;

	LIST_FOREACH(group, &table->all, of_table) {
		if (!group->alive)
			return true;
	}
	return false;
}

bool rib_groups_have_flagged_nexthops(const struct rib_group_table *table)
{
	const struct rib_group *group;

	LIST_FOREACH(group, &table->all, of_table) {
		for (unsigned i = 0; i < group->member_count; i++) {
			if (group->members[i].spec.flagged_dead)
				return true;
		}
	}
	return false;
}
