#include "fwd/mirror/route/cached_length.h"

#include <stdlib.h>

/* The lengths of the routes that lead to an object. */
struct object_lengths {
	uint32_t id;
	int shortest, longest;
};

struct object_list {
	ARRAY(struct object_lengths) sorted;
};

static int compare_ids(const void *left, const void *right)
{
	const struct object_lengths *a = left, *b = right;

	return (a->id > b->id) - (a->id < b->id);
}

static void widen(struct object_lengths *lengths, int shortest, int longest)
{
	lengths->shortest = RTE_MIN(lengths->shortest, shortest);
	lengths->longest = RTE_MAX(lengths->longest, longest);
}

/* Without routes, the shortest is above the longest. */
static struct object_lengths own_lengths(const struct rib_group *group)
{
	struct object_lengths lengths = {group->spec.nexthop_id, IPV6_PREFIX_LENGTHS, -1};

	for (int length = 0; group->routes_of_length != NULL && length < IPV6_PREFIX_LENGTHS;
	     length++) {
		if (group->routes_of_length[length] > 0)
			widen(&lengths, length, length);
	}
	return lengths;
}

/* Leaves one entry for each id. */
static void merge(struct object_list *list)
{
	struct object_lengths *items = list->sorted.items;
	size_t kept = 0;

	if (list->sorted.count > 0)
		qsort(items, list->sorted.count, sizeof(*items), compare_ids);
	for (size_t i = 0; i < list->sorted.count; i++) {
		if (kept > 0 && items[kept - 1].id == items[i].id)
			widen(&items[kept - 1], items[i].shortest, items[i].longest);
		else
			items[kept++] = items[i];
	}
	list->sorted.count = kept;
}

/* Returns false if memory has run out. */
static bool list_objects(const struct rib_group_table *groups, struct object_list *list)
{
	const struct rib_group *group;

	LIST_FOREACH(group, &groups->objects, of_objects) {
		struct object_lengths lengths = own_lengths(group);

		for (unsigned i = 0; i < rib_group_cache_count(group); i++) {
			lengths.id = rib_group_cache_id(group, i);
			if (!array_push(&list->sorted, lengths))
				return false;
		}
	}
	for (size_t i = 0; i < groups->departed.count; i++) {
		const struct departed_route *route = &groups->departed.items[i];
		const struct object_lengths lengths = {route->object, route->length, route->length};

		if (!array_push(&list->sorted, lengths))
			return false;
	}
	merge(list);
	return !groups->misses_departed;
}

static bool has_mixed_lengths(const struct rib_group *group, const struct object_list *list,
                              int limit)
{
	for (unsigned i = 0; list->sorted.count > 0 && i < rib_group_cache_count(group); i++) {
		const struct object_lengths wanted = {.id = rib_group_cache_id(group, i)};
		const struct object_lengths *found =
			bsearch(&wanted, list->sorted.items, list->sorted.count, sizeof(wanted),
		                compare_ids);

		if (found != NULL && found->shortest <= limit && found->shortest < found->longest)
			return true;
	}
	return false;
}

/* Returns whether any group's `has_mixed_lengths` has changed. */
static bool mark_groups(struct rib_group_table *groups, int limit)
{
	struct object_list list = {0};
	const bool is_listed = limit == SUPPRESSES_NOTHING || list_objects(groups, &list);
	struct rib_group *group;
	bool changed = false;

	LIST_FOREACH(group, &groups->objects, of_objects) {
		const bool is_mixed = is_listed ? has_mixed_lengths(group, &list, limit)
		                                : rib_group_cache_count(group) > 0;

		/* One without routes only stands for another in the workers' tables. */
		changed |= is_mixed != group->has_mixed_lengths && own_lengths(group).longest >= 0;
		group->has_mixed_lengths = is_mixed;
	}
	free(list.sorted.items);
	groups->lengths_changed = !is_listed;
	return changed;
}

void cached_lengths_follow(struct route_selection *selection)
{
	const struct route_tables *tables = &selection->tables;
	int limit = SUPPRESSES_NOTHING;
	const bool was_suppressing = selection->suppresses_ipv6;

	if (!selection->groups.lengths_changed)
		return;
	selection->groups.lengths_changed = false;
	for (size_t i = 0; i < tables->sorted.count; i++) {
		if (tables->sorted.items[i]->family == IPV6)
			limit = RTE_MAX(limit, tables->sorted.items[i]->suppress_length);
	}
	selection->suppresses_ipv6 = limit != SUPPRESSES_NOTHING;
	if ((!selection->suppresses_ipv6 && !was_suppressing) ||
	    !mark_groups(&selection->groups, limit))
		return;
	for (size_t i = 0; i < tables->sorted.count; i++) {
		struct route_table *table = tables->sorted.items[i];

		if (table->family == IPV6 && table->suppress_length != SUPPRESSES_NOTHING)
			select_all_later(selection, table);
	}
}
