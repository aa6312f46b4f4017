#include "fwd/mirror/route/reached_tables.h"

#include <errno.h>
#include <stdlib.h>

static int compare_ids(const void *left, const void *right)
{
	const struct reached_table *a = left, *b = right;

	return (a->id > b->id) - (a->id < b->id);
}

/* Sorts by id, and leaves one entry of each with the longest length. Returns how many are left. */
static size_t merge(struct reached_table *reached, size_t count)
{
	size_t kept = 0;

	if (count > 0)
		qsort(reached, count, sizeof(*reached), compare_ids);
	for (size_t i = 0; i < count; i++) {
		if (kept == 0 || reached[kept - 1].id != reached[i].id)
			reached[kept++] = reached[i];
		else if (reached[kept - 1].suppress_length < reached[i].suppress_length)
			reached[kept - 1].suppress_length = reached[i].suppress_length;
	}
	return kept;
}

static void publish_whole(const struct route_selection *selection, const struct route_table *table)
{
	table_map_find(&selection->fib->other_tables[table->family], table->id)->is_whole =
		route_table_is_loaded(table);
}

static void set_suppress_length(struct route_selection *selection, struct route_table *table,
                                int length)
{
	const struct ip_prefix everything = {.address.family = table->family};
	const bool is_marked = table->marked_length == table->suppress_length;

	if (length == table->suppress_length)
		return;
	table->suppress_length = length;
	table->marked_length = RTE_MIN(table->marked_length, length);
	selection->groups.lengths_changed |= table->family == IPV6;
	/*
	 * The usual rule suppresses only default routes, which is not worth a full table's walk. By
	 * nexthop objects it may concern longer IPv6 routes too: see cached_length.h.
	 */
	if (is_marked && length == 0 && table->marked_length == SUPPRESSES_NOTHING &&
	    (table->family == IPV4 || LIST_EMPTY(&selection->groups.objects))) {
		select_prefix(selection, table, &everything);
		table->marked_length = 0;
	} else {
		select_all_later(selection, table);
	}
}

static void drop(struct route_selection *selection, struct route_table *table)
{
	if (table->is_dropped)
		return;
	table->is_dropped = true;
	publish_whole(selection, table);
	resync_retire_scope(table->scope);
	select_all_later(selection, table);
}

/* A table that is still being emptied is loaded again like a new one. NULL without memory. */
static struct route_table *keep(struct route_selection *selection, struct resync *resync,
                                enum ip_family family, uint32_t id)
{
	struct route_table *table = route_table_find(&selection->tables, id, family);

	if (table != NULL && !table->is_dropped)
		return table;
	if (table == NULL) {
		if (fib_add_table(selection->fib, family, id) != NULL)
			table = route_table_add(&selection->tables, id, family);
		if (table == NULL) {
			fib_remove_table(selection->fib, family, id);
			return NULL;
		}
		resync_add_scope(resync, family, table->scope);
		/* Each new table leaves an old list of them all to be freed. */
		reclaim_poll(&selection->fib->reclaim);
	}
	table->is_dropped = false;
	resync_load_scope(resync, table->scope);
	return table;
}

int reach_tables(struct route_selection *selection, struct resync *resync, enum ip_family family,
                 struct reached_table *reached, size_t count)
{
	count = merge(reached, count);
	for (size_t i = 0; i < selection->tables.sorted.count; i++) {
		struct route_table *table = selection->tables.sorted.items[i];
		const struct reached_table wanted = {.id = table->id};

		if (table->family != family ||
		    (count > 0 &&
		     bsearch(&wanted, reached, count, sizeof(*reached), compare_ids) != NULL))
			continue;
		if (route_table_is_main(table))
			set_suppress_length(selection, table, SUPPRESSES_NOTHING);
		else
			drop(selection, table);
	}
	for (size_t i = 0; i < count; i++) {
		struct route_table *table = keep(selection, resync, family, reached[i].id);

		if (table == NULL)
			return -ENOMEM;
		if (reached[i].id != TABLE_ID_LOCAL)
			set_suppress_length(selection, table, reached[i].suppress_length);
	}
	return 0;
}

void reach_publish_loaded(const struct route_selection *selection)
{
	for (size_t i = IP_FAMILIES; i < selection->tables.sorted.count; i++)
		publish_whole(selection, selection->tables.sorted.items[i]);
}
