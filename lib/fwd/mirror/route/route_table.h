/*
 * The routing tables that the mirror keeps, one for each id and family. The main one also holds the
 * routes of `local`, and is always there. The others come and go as ip rules reach them.
 */
#pragma once

#include "fwd/base/array.h"
#include "fwd/mirror/route/resync.h"
#include "fwd/mirror/route/rib.h"
#include "fwd/policy/route_rules.h"

enum {
	LINK_FILTER_BITS = 1024,
};

struct route_table {
	uint32_t id;
	enum ip_family family;
	struct rib rib;
	struct resync_scope *scope;
	bool is_dropped; /* no rule reaches it any more, so a walk is emptying it */

	/* A rule may suppress routes of up to this length, or it is SUPPRESSES_NOTHING. */
	int suppress_length;
	int marked_length; /* up to which the workers' table has been made ready for that */

	/* The rest is select.c's. */
	struct prefix_tree
		claimed; /* ranges in `local`, inside which the main table does not count */
	uint64_t links[LINK_FILTER_BITS /
	               64]; /* a bit for each ifindex that has had a subnet here */
	bool needs_walk, is_in_walk;
	bool misses_linkdown; /* since its walk began, struct linkdown_routes lacks one of its
	                         routes */

	struct resync_scope own_scope; /* unless it is a main table */
};

/* The two main tables come first, and then the others by id and family. */
struct route_tables {
	ARRAY(struct route_table *) sorted;
	struct route_table main[IP_FAMILIES];
};

/* A place among all tables' prefixes. It stays good however they change. */
struct table_cursor {
	uint32_t table;
	struct ip_prefix prefix;
};

static inline struct table_cursor table_cursor_at(uint32_t table, enum ip_family family)
{
	return (struct table_cursor){table, {.address.family = family}};
}

static inline bool route_table_is_main(const struct route_table *table)
{
	return table->id == TABLE_ID_MAIN;
}

/* Whether workers can rely on it. Until then, they punt what needs it. */
static inline bool route_table_is_loaded(const struct route_table *table)
{
	return route_table_is_main(table) || (table->scope->is_loaded && !table->is_dropped);
}

/* `tables` is zeroed. Returns false without memory; it must be destroyed either way. */
bool route_tables_init(struct route_tables *tables, struct resync *resync);

/* Leaves the groups to rib_group_table_clear(). */
void route_tables_destroy(struct route_tables *tables);

/* The table that holds the routes of Linux's table `id`, or NULL. */
struct route_table *route_table_find(const struct route_tables *tables, uint32_t id,
                                     enum ip_family family);

/* For one that is not there. It is empty, and its scope is zeroed. NULL without memory. */
struct route_table *route_table_add(struct route_tables *tables, uint32_t id,
                                    enum ip_family family);
void route_table_remove(struct route_tables *tables, struct route_table *table);

typedef bool table_filter(const struct route_table *table);

/*
 * The first table at or after the cursor that passes the filter, which may be NULL. If that is a
 * later table, the cursor moves to its start. Returns NULL past the last.
 */
struct route_table *route_tables_seek(const struct route_tables *tables,
                                      struct table_cursor *cursor, table_filter *filter);

/* Moves past the cursor's table, so that a seek finds the next. */
void table_cursor_leave(struct table_cursor *cursor);

/* Moves on to the table's next prefix. After its last, it leaves, and returns false. */
bool table_cursor_advance(struct table_cursor *cursor, const struct route_table *table);
