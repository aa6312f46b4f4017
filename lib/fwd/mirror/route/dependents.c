#include "fwd/mirror/route/dependents.h"

#include <search.h>

static int compare(const void *a, const void *b)
{
	return memcmp(a, b, sizeof(struct dependency));
}

static void destroy(void *dependents)
{
	free(((struct dependents *)dependents)->listed.items);
	free(dependents);
}

struct dependents *dependents_find(const struct dependents_index *index,
                                   struct dependency dependency)
{
	struct dependents **found = tfind(&dependency, &index->tree, compare);

	return found != NULL ? *found : NULL;
}

static struct dependents *create(struct dependents_index *index, struct dependency dependency)
{
	struct dependents *dependents = malloc(sizeof(*dependents));

	if (dependents == NULL)
		return NULL;
	*dependents = (struct dependents){.dependency = dependency};
	if (tsearch(dependents, &index->tree, compare) != NULL)
		return dependents;
	free(dependents);
	return NULL;
}

/* A route has no room to say which source or which several interfaces, so any counts. */
static bool may_depend(const struct rib_route *route, const struct dependency *dependency)
{
	if (dependency->kind == ON_SOURCE)
		return route->has_source;
	return route->ifindex == (int)dependency->id || route->ifindex == SEVERAL_INTERFACES;
}

static bool is_left(const struct dependents *dependents, const struct route_tables *tables,
                    const struct dependent *dependent)
{
	const struct route_table *table =
		route_table_find(tables, dependent->table, dependents->dependency.family);
	const struct rib_route *route;

	if (table == NULL || dependents->are_many)
		return table != NULL;
	route = rib_routes(&table->rib, &dependent->prefix);
	while (route != NULL && !may_depend(route, &dependents->dependency))
		route = route->next;
	return route != NULL;
}

size_t dependents_prune(struct dependents *dependents, const struct route_tables *tables)
{
	struct dependent *listed = dependents->listed.items;
	size_t kept = 0;

	for (size_t i = 0; i < dependents->listed.count; i++) {
		if (is_left(dependents, tables, &listed[i]))
			listed[kept++] = listed[i];
	}
	dependents->listed.count = kept;
	return kept;
}

/* It searches from the end, as routes mostly come table by table. */
static bool is_listed(const struct dependents *dependents, const struct dependent *wanted)
{
	for (size_t i = dependents->listed.count; i-- > 0;) {
		const struct dependent *listed = &dependents->listed.items[i];

		if (listed->table == wanted->table &&
		    (dependents->are_many ||
		     memcmp(&listed->prefix, &wanted->prefix, sizeof(wanted->prefix)) == 0))
			return true;
	}
	return false;
}

static void list_only_tables(struct dependents *dependents)
{
	struct dependent *listed = dependents->listed.items;
	const size_t count = dependents->listed.count;

	dependents->are_many = true;
	dependents->listed.count = 0;
	for (size_t i = 0; i < count; i++) {
		if (!is_listed(dependents, &listed[i]))
			listed[dependents->listed.count++] = listed[i];
	}
}

/* Pruning a full list must free half of it, or churn would have it pruned at every change. */
static bool has_room(struct dependents *dependents, const struct route_tables *tables)
{
	return dependents->listed.count < DEPENDENTS_MAX ||
	       dependents_prune(dependents, tables) <= DEPENDENTS_MAX / 2;
}

bool dependents_add(struct dependents_index *index, const struct route_tables *tables,
                    struct dependency dependency, uint32_t table, const struct ip_prefix *prefix)
{
	struct dependents *dependents =
		dependents_find(index, dependency) ?: create(index, dependency);
	struct dependent dependent = {.table = table};

	if (dependents == NULL)
		return false;
	if (prefix != NULL)
		dependent.prefix = *prefix;
	if (!dependents->are_many && (prefix == NULL || (!is_listed(dependents, &dependent) &&
	                                                 !has_room(dependents, tables))))
		list_only_tables(dependents);
	return is_listed(dependents, &dependent) || array_push(&dependents->listed, dependent);
}

void dependents_remove(struct dependents_index *index, struct dependents *dependents)
{
	tdelete(dependents, &index->tree, compare);
	destroy(dependents);
}

void dependents_clear(struct dependents_index *index)
{
	tdestroy(index->tree, destroy);
	index->tree = NULL;
}
