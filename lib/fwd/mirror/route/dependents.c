#include "fwd/mirror/route/dependents.h"

#include <search.h>

static int compare(const void *a, const void *b)
{
	return memcmp(a, b, sizeof(struct dependency));
}

static void destroy(void *dependents)
{
	free(((struct dependents *)dependents)->prefixes.items);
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

size_t dependents_prune(struct dependents *dependents, const struct rib *rib)
{
	struct ip_prefix *prefixes = dependents->prefixes.items;
	size_t kept = 0;

	for (size_t i = 0; i < dependents->prefixes.count; i++) {
		const struct rib_route *route = rib_routes(rib, &prefixes[i]);

		while (route != NULL && !may_depend(route, &dependents->dependency))
			route = route->next;
		if (route != NULL)
			prefixes[kept++] = prefixes[i];
	}
	dependents->prefixes.count = kept;
	return kept;
}

static bool is_listed(const struct dependents *dependents, const struct ip_prefix *prefix)
{
	for (size_t i = 0; i < dependents->prefixes.count; i++) {
		if (memcmp(&dependents->prefixes.items[i], prefix, sizeof(*prefix)) == 0)
			return true;
	}
	return false;
}

/* Pruning a full list must free half of it, or churn would have it pruned at every change. */
static bool list(struct dependents *dependents, const struct rib *rib,
                 const struct ip_prefix *prefix)
{
	if (is_listed(dependents, prefix))
		return true;
	if (dependents->prefixes.count == DEPENDENTS_MAX &&
	    dependents_prune(dependents, rib) > DEPENDENTS_MAX / 2)
		return false;
	return array_push(&dependents->prefixes, *prefix);
}

bool dependents_add(struct dependents_index *index, const struct rib *rib,
                    struct dependency dependency, const struct ip_prefix *prefix)
{
	struct dependents *dependents =
		dependents_find(index, dependency) ?: create(index, dependency);

	if (dependents == NULL)
		return false;
	if (!dependents->are_many && (prefix == NULL || !list(dependents, rib, prefix))) {
		free(dependents->prefixes.items);
		*dependents = (struct dependents){.dependency = dependency, .are_many = true};
	}
	return true;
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
