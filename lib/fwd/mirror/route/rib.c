#include "fwd/mirror/route/rib.h"

#include <errno.h>
#include <stdlib.h>

int route_compare_rank(const struct rib_route *a, const struct rib_route *b)
{
	if (a->in_local_table != b->in_local_table)
		return a->in_local_table ? -1 : 1;
	if (a->selector != b->selector)
		return a->selector > b->selector ? -1 : 1;
	return (a->metric > b->metric) - (a->metric < b->metric);
}

bool route_is_of_rank(struct rib_route *route, const void *other)
{
	return route_compare_rank(route, other) == 0;
}

bool route_is_same(struct rib_route *route, const void *other)
{
	return route_is_of_rank(route, other) &&
	       route->identity == ((const struct rib_route *)other)->identity;
}

struct rib_route *rib_routes(const struct rib *rib, const struct ip_prefix *prefix)
{
	return prefix_tree_get(&rib->tree, prefix).pointer;
}

/* Can fail only for a prefix that has no routes yet. */
static int set_routes(struct rib *rib, const struct ip_prefix *prefix, struct rib_route *first)
{
	struct prefix_tree *tree = &rib->tree;
	int result = prefix_tree_put(tree, prefix, (union tree_value){.pointer = first});

	if (first == NULL)
		prefix_tree_prune(tree, prefix);
	return result;
}

static struct rib_route **link_to_same(struct rib_route **link, const struct rib_route *route)
{
	while (*link != NULL && !route_is_same(*link, route))
		link = &(*link)->next;
	return link;
}

static struct rib_route **place_for(struct rib_route **link, const struct rib_route *route,
                                    enum placement placement)
{
	int bound = placement == PLACE_FIRST ? 0 : 1;

	while (*link != NULL && route_compare_rank(*link, route) < bound)
		link = &(*link)->next;
	return link;
}

int rib_add(struct rib *rib, const struct ip_prefix *prefix, const struct rib_route *route,
            enum placement placement)
{
	struct rib_route *first = rib_routes(rib, prefix);
	struct rib_route **link = link_to_same(&first, route), *copy = *link;
	bool is_new = copy == NULL;
	struct rib_group *former = is_new ? NULL : copy->group;

	if (is_new)
		copy = malloc(sizeof(*copy));
	else
		*link = copy->next;
	if (copy == NULL)
		return -ENOMEM;
	if (is_new || placement == PLACE_AS_DUMPED)
		link = place_for(&first, route, placement);
	*copy = *route;
	copy->next = *link;
	*link = copy;
	if (set_routes(rib, prefix, first) != 0) {
		free(copy);
		return -ENOMEM;
	}
	/* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): the union hides that the tree has it. */
	rib_group_hold(route->group);
	rib_group_count_route(route->group, prefix->length, 1);
	rib_group_count_route(former, prefix->length, -1);
	rib_group_release(former);
	rib->route_count += is_new;
	return 0;
}

void rib_remove_if(struct rib *rib, const struct ip_prefix *prefix, route_filter *filter,
                   const void *context)
{
	struct rib_route *first = rib_routes(rib, prefix);
	size_t removed = 0;

	for (struct rib_route **link = &first; *link != NULL;) {
		struct rib_route *route = *link;

		if (!filter(route, context)) {
			link = &route->next;
			continue;
		}
		*link = route->next;
		rib_group_count_route(route->group, prefix->length, -1);
		rib_group_release(route->group);
		free(route);
		removed++;
	}
	rib->route_count -= removed;
	if (removed > 0)
		set_routes(rib, prefix, first);
}

void rib_clear(struct rib *rib, enum ip_family family)
{
	struct ip_prefix prefix = {.address.family = family};

	do {
		for (struct rib_route *route = rib_routes(rib, &prefix), *next; route != NULL;
		     route = next) {
			next = route->next;
			free(route);
		}
	} while (prefix_tree_next(&rib->tree, &prefix));
	prefix_tree_clear(&rib->tree);
	rib->route_count = 0;
}

size_t rib_bytes(const struct rib *rib)
{
	return rib->tree.bytes + rib->route_count * sizeof(struct rib_route);
}
