#include "router/table_stats.h"

#include "control/socket.h"
#include "fwd/mirror/listing.h"

enum {
	TABLES_SHOWN = 64, /* so that a thousand VRFs make no thousand rows and time series */
};

struct largest_tables {
	size_t seen;
	struct listed_table sorted[TABLES_SHOWN + 1];
};

static size_t size_of(const struct listed_table *table)
{
	return table->routes[IPV4] + table->routes[IPV6];
}

static void rank(struct largest_tables *largest, const struct listed_table *table)
{
	size_t at = RTE_MIN(largest->seen, (size_t)TABLES_SHOWN);

	for (; at > 0 && size_of(&largest->sorted[at - 1]) < size_of(table); at--)
		largest->sorted[at] = largest->sorted[at - 1];
	largest->sorted[at] = *table;
	largest->seen++;
}

static json_t *table_json(const struct mirror *mirror, const struct listed_table *table)
{
	const struct interface_view *vrf = mirror_vrf_of_table(mirror, table->id);

	return json_pack("{s:I, s:o?, s:I, s:I, s:b}", "table", (json_int_t)table->id, "vrf",
	                 vrf != NULL ? control_text(vrf->link.name) : NULL, "ipv4",
	                 (json_int_t)table->routes[IPV4], "ipv6", (json_int_t)table->routes[IPV6],
	                 "loaded", table->is_loaded);
}

/* Linux's stock rules reach `default`, which is worth no mention while it is empty. */
static void add_other_tables(json_t *object, const struct mirror *mirror)
{
	struct listed_table table = {.id = TABLE_ID_MAIN};
	struct largest_tables largest = {0};
	json_t *others = json_array();

	while (mirror_next_table(mirror, table.id, &table)) {
		if (table.id != TABLE_ID_DEFAULT || size_of(&table) > 0)
			rank(&largest, &table);
	}
	for (size_t i = 0; i < RTE_MIN(largest.seen, (size_t)TABLES_SHOWN); i++)
		json_array_append_new(others, table_json(mirror, &largest.sorted[i]));
	json_object_set_new(object, "kept", json_integer(largest.seen));
	json_object_set_new(object, "others", others);
}

json_t *table_stats_json(const struct mirror *mirror, const struct mirror_stats *stats)
{
	json_t *object = json_object();

	json_object_set_new(object, "ipv4_routes", json_integer(stats->routes[IPV4]));
	json_object_set_new(object, "ipv6_routes", json_integer(stats->routes[IPV6]));
	json_object_set_new(object, "neighbors", json_integer(stats->neighbors));
	json_object_set_new(object, "next_hops", json_integer(stats->next_hops));
	json_object_set_new(object, "bytes", json_integer(stats->bytes));
	json_object_set_new(object, "resyncs", json_integer(stats->resyncs));
	json_object_set_new(object, "ip_rules",
	                    json_pack("{s:I, s:I}", "ipv4", (json_int_t)stats->ip_rules[IPV4],
	                              "ipv6", (json_int_t)stats->ip_rules[IPV6]));
	add_other_tables(object, mirror);
	return object;
}
