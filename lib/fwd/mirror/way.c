#include "fwd/mirror/way.h"

#include <errno.h>
#include <search.h>

#include "fwd/base/log.h"
#include "fwd/mirror/nexthop_object.h"

static int compare_specs(const void *left, const void *right)
{
	const struct way_spec *a = left, *b = right;
	int order = memcmp(a, b, offsetof(struct way_spec, path_count) + sizeof(a->path_count));

	return order != 0 || a->path_count == 0
	               ? order
	               : memcmp(a->paths, b->paths, a->path_count * sizeof(*a->paths));
}

static void free_members(struct way_table *table, struct member *members, unsigned count)
{
	for (unsigned i = 0; i < count; i++) {
		if (members[i].neighbor == NULL)
			continue;
		LIST_REMOVE(&members[i], of_neighbor);
		neighbor_let_go(table->neighbors, members[i].neighbor);
	}
	free(members);
}

static void set_members(struct way *way, const struct path *paths, unsigned count)
{
	struct member *members = count > 0 ? calloc(count, sizeof(*members)) : NULL;

	way->unread = count > 0 && members == NULL;
	if (way->unread)
		count = 0;
	for (unsigned i = 0; i < count; i++) {
		const struct path *path = &paths[i];
		struct neighbor *neighbor = path->has_gateway
		                                    ? neighbor_intern(way->table->neighbors,
		                                                      &path->gateway, path->ifindex)
		                                    : NULL;

		members[i] = (struct member){.path = *path, .way = way, .neighbor = neighbor};
		if (neighbor != NULL)
			LIST_INSERT_HEAD(&neighbor->members, &members[i], of_neighbor);
		way->unread |= path->has_gateway && neighbor == NULL;
	}
	free_members(way->table, way->members, way->member_count);
	way->members = members;
	way->member_count = count;
}

static void unindex(struct way *way)
{
	if (way->indexed)
		tdelete(&way->spec, &way->table->index, compare_specs);
	way->indexed = false;
}

/* It stays so: routes to a later object of the same id get another way. */
static void orphan(struct way *way)
{
	unindex(way);
	way->orphaned = way->table->has_new_orphans = true;
	set_members(way, NULL, 0);
}

static void read_members(struct way *way)
{
	struct path_list list;
	int result;

	if (way->spec.nexthop_id == 0) {
		set_members(way, way->spec.paths, way->spec.path_count);
		return;
	}
	result = nexthop_object_query(way->table->netlink, way->spec.nexthop_id, &list);
	set_members(way, list.paths, result == 0 ? list.count : 0);
	way->unread |= result != 0;
	/* It stays in the index, for the other routes whose news is as old. */
	if (result == -ENOENT)
		way->orphaned = way->table->has_new_orphans = true;
}

struct way *way_acquire(struct way_table *table, const struct way_spec *spec)
{
	struct way **found = tfind(spec, &table->index, compare_specs), *way;
	bool choices_changed = table->choices_changed;

	if (found != NULL)
		return way_hold(*found);
	way = malloc(sizeof(*way) + spec->path_count * sizeof(*spec->paths));
	if (way == NULL)
		return NULL;
	*way = (struct way){.spec = *spec, .table = table, .uses = 1, .indexed = true};
	for (unsigned i = 0; i < spec->path_count; i++)
		way->paths[i] = spec->paths[i];
	way->spec.paths = way->paths;
	if (tsearch(&way->spec, &table->index, compare_specs) == NULL) {
		free(way);
		return NULL;
	}
	LIST_INSERT_HEAD(&table->all, way, of_table);
	read_members(way);
	way_publish(way);
	table->choices_changed = choices_changed;
	return way;
}

struct way *way_hold(struct way *way)
{
	if (way != NULL)
		way->uses++;
	return way;
}

static void destroy(struct way *way)
{
	unindex(way);
	LIST_REMOVE(way, of_table);
	free_members(way->table, way->members, way->member_count);
	free(way);
}

void way_release(struct way *way)
{
	if (way == NULL || --way->uses > 0)
		return;
	if (way->nexthop != NEXTHOP_NONE) {
		way->table->by_nexthop[way->nexthop] = NULL;
		nexthop_release(way->table->nexthops, way->nexthop);
	}
	destroy(way);
}

void way_table_clear(struct way_table *table)
{
	for (struct way *way = LIST_FIRST(&table->all), *next; way != NULL; way = next) {
		next = LIST_NEXT(way, of_table);
		destroy(way);
	}
}

uint16_t way_into_nexthop(struct way *way)
{
	struct way_table *table;

	if (way == NULL)
		return NEXTHOP_SLOW;
	if (way->nexthop != NEXTHOP_NONE)
		return way->nexthop;
	table = way->table;
	way->nexthop = nexthop_take(table->nexthops);
	if (way->nexthop != NEXTHOP_NONE) {
		table->by_nexthop[way->nexthop] = way;
		way_publish(way);
		return way->nexthop;
	}
	if (!table->out_of_nexthops)
		log_warning(
			"no room for more than %u next hops; traffic to others goes through Linux",
			nexthop_count(table->nexthops));
	table->out_of_nexthops = true;
	way_release(way);
	return NEXTHOP_SLOW;
}

void way_release_nexthop(struct way_table *table, uint16_t nexthop)
{
	way_release(table->by_nexthop[nexthop]);
}

static void reread(struct way *way)
{
	bool was_blackhole = way->spec.shown_as_blackhole && way->member_count == 0;

	if (!way->orphaned)
		read_members(way);
	if (way->orphaned)
		orphan(way);
	way->table->routes_changed_kind |= was_blackhole && way->member_count > 0;
	way_publish(way);
}

static bool involves_object(const struct way *way, uint32_t id)
{
	bool involved = way->spec.nexthop_id == id;

	for (unsigned i = 0; i < way->member_count; i++)
		involved |= way->members[i].path.nexthop_id == id;
	return involved;
}

void ways_reread_object(struct way_table *table, uint32_t id)
{
	struct way *way;

	LIST_FOREACH(way, &table->all, of_table) {
		if (way->spec.nexthop_id != 0 && way->indexed && involves_object(way, id))
			reread(way);
	}
}

void ways_reread_objects(struct way_table *table)
{
	struct way *way;

	LIST_FOREACH(way, &table->all, of_table) {
		if (way->spec.nexthop_id != 0 && way->indexed)
			reread(way);
	}
}

void ways_retry(struct way_table *table)
{
	struct way *way;

	/* With room to spare, so that a table at the limit is not walked every second. */
	if (table->out_of_nexthops && nexthop_count(table->nexthops) < NEXTHOPS - NEXTHOPS / 16) {
		table->out_of_nexthops = false;
		table->choices_changed = true;
	}
	LIST_FOREACH(way, &table->all, of_table) {
		if (way->unread && way->indexed)
			reread(way);
	}
}

void ways_forget_object(struct way_table *table, uint32_t id)
{
	struct way *way;

	LIST_FOREACH(way, &table->all, of_table) {
		if (id != 0 && way->spec.nexthop_id == id && way->indexed) {
			orphan(way);
			way_publish(way);
		}
	}
}

void ways_lose_objects_on(struct way_table *table, int ifindex)
{
	struct path_list kept;
	struct way *way;

	LIST_FOREACH(way, &table->all, of_table) {
		kept.count = 0;
		for (unsigned i = 0; i < way->member_count; i++) {
			if (way->spec.nexthop_id == 0 || way->members[i].path.ifindex != ifindex)
				path_list_add(&kept, &way->members[i].path);
		}
		if (kept.count == way->member_count)
			continue;
		if (kept.count > 0)
			set_members(way, kept.paths, kept.count);
		else
			orphan(way);
		way_publish(way);
	}
}

bool ways_have_orphans(const struct way_table *table)
{
	const struct way *way;

	LIST_FOREACH(way, &table->all, of_table) {
		if (way->orphaned)
			return true;
	}
	return false;
}

bool ways_have_flagged_paths(const struct way_table *table)
{
	const struct way *way;

	LIST_FOREACH(way, &table->all, of_table) {
		for (unsigned i = 0; i < way->member_count; i++) {
			if (way->members[i].path.flagged_dead)
				return true;
		}
	}
	return false;
}
