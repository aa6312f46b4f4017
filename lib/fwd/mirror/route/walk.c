#include "fwd/mirror/route/walk.h"

static void begin(struct table_walk *walk, struct route_selection *selection)
{
	for (size_t i = 0; i < selection->tables.sorted.count; i++) {
		struct route_table *table = selection->tables.sorted.items[i];

		table->is_in_walk = table->needs_walk || selection->groups.choices_changed;
		table->misses_linkdown &= !table->is_in_walk;
		table->needs_walk = false;
	}
	selection->needs_walk = selection->groups.choices_changed = false;
	*walk = (struct table_walk){true, table_cursor_at(TABLE_ID_MAIN, IPV4)};
}

static void publish_missed_linkdown(const struct route_selection *selection)
{
	bool elsewhere[IP_FAMILIES] = {false};

	for (size_t i = 0; i < selection->tables.sorted.count; i++) {
		const struct route_table *table = selection->tables.sorted.items[i];

		if (route_table_is_main(table))
			selection->fib->linkdown[table->family].is_incomplete =
				table->misses_linkdown;
		else
			elsewhere[table->family] |= table->misses_linkdown;
	}
	for (int family = 0; family < IP_FAMILIES; family++)
		selection->fib->linkdown[family].are_elsewhere = elsewhere[family];
}

static bool is_in_walk(const struct route_table *table)
{
	return table->is_in_walk;
}

static bool is_any(struct rib_route *route __rte_unused, const void *context __rte_unused)
{
	return true;
}

/* With its last route, the table has given back its last nexthop. */
static void remove_table(struct route_selection *selection, struct resync *resync,
                         struct route_table *table)
{
	fib_remove_table(selection->fib, table->family, table->id);
	resync_remove_scope(resync, table->family, table->scope);
	route_table_remove(&selection->tables, table);
}

/* A table that was changed during its walk waits for the next. Returns as walk_step(). */
static bool finish_table(struct route_selection *selection, struct resync *resync,
                         struct route_table *table)
{
	table->is_in_walk = false;
	if (table->is_dropped && table->rib.route_count == 0) {
		remove_table(selection, resync, table);
		return false;
	}
	if (table->needs_walk || table->marked_length == table->suppress_length)
		return false;
	table->marked_length = table->suppress_length;
	return true;
}

/* A walk in progress goes on to its end, so that a flapping link cannot keep it from ending. */
bool walk_step(struct table_walk *walk, struct route_selection *selection, struct resync *resync,
               unsigned limit)
{
	struct ip_prefix *prefix = &walk->cursor.prefix;
	bool has_marked = false;

	if (!walk->is_running && walk_has_work(walk, selection))
		begin(walk, selection);
	for (; walk->is_running && limit > 0; limit--) {
		struct route_table *table =
			route_tables_seek(&selection->tables, &walk->cursor, is_in_walk);

		if (table == NULL) {
			walk->is_running = false;
			publish_missed_linkdown(selection);
			break;
		}
		if (table->is_dropped)
			rib_remove_if(&table->rib, prefix, is_any, NULL);
		select_prefix(selection, table, prefix);
		if (!table_cursor_advance(&walk->cursor, table))
			has_marked |= finish_table(selection, resync, table);
	}
	return has_marked;
}

bool walk_has_work(const struct table_walk *walk, const struct route_selection *selection)
{
	return walk->is_running || selection->needs_walk || selection->groups.choices_changed;
}

void walk_tick(struct route_selection *selection)
{
	struct linkdown_routes *linkdown = selection->fib->linkdown;

	if ((!linkdown[IPV4].are_elsewhere && !linkdown[IPV6].are_elsewhere) ||
	    rib_groups_have_dead(&selection->groups))
		return;
	for (size_t i = IP_FAMILIES; i < selection->tables.sorted.count; i++)
		selection->tables.sorted.items[i]->misses_linkdown = false;
	linkdown[IPV4].are_elsewhere = linkdown[IPV6].are_elsewhere = false;
}
