/*
 * Lists routes and neighbours a page at a time, so that a full table holds up nothing. Arguments:
 * `within`, a prefix; and `from`, which is the `next` of the page before. Routes also take `table`
 * or `vrf`, and outside the main table their `next` is PREFIX@TABLE.
 */
#include "command/tables.h"

#include <ctype.h>

#include "command/arguments.h"
#include "router/stats.h"
#include "syntax/value.h"

enum {
	PAGE_ENTRIES = 256
};

struct page {
	bool is_bounded;
	struct ip_prefix within, from;
	bool is_local_only;
	json_t *entries;
};

static int open_page(struct page *page, const struct control_call *call, const char *from,
                     struct error *error)
{
	const char *within = argument_text(call, "within");

	*page = (struct page){.is_bounded = within != NULL};
	if (within != NULL && value_prefix(within, &page->within, error) != 0)
		return -EINVAL;
	page->from = page->within = ip_prefix_of(&page->within.address, page->within.length);
	if (from != NULL && value_prefix(from, &page->from, error) != 0)
		return -EINVAL;
	page->entries = json_array();
	return 0;
}

static bool page_takes(const struct page *page, struct ip_prefix prefix)
{
	return !page->is_bounded || ip_prefix_covers(&page->within, &prefix);
}

static json_t *close_page(const struct page *page, bool has_more, struct ip_prefix next)
{
	return json_pack("{s:o, s:s?}", "entries", page->entries, "next",
	                 has_more && page_takes(page, next) ? ip_prefix_text(&next).text : NULL);
}

static json_t *path_json(const struct listed_nexthop *path)
{
	return json_pack("{s:s?, s:o?, s:i, s:i, s:s}", "gateway",
	                 path->has_gateway ? ip_address_text(&path->gateway).text : NULL,
	                 "interface",
	                 path->interface != NULL ? control_text(path->interface) : NULL, "ifindex",
	                 path->ifindex, "weight", path->weight, "state", path->state);
}

static json_t *unless_zero(uint32_t value)
{
	return value != 0 ? json_integer(value) : json_null();
}

json_t *route_json(const struct listed_route *route)
{
	json_t *paths = json_array();

	for (unsigned i = 0; i < route->nexthop_count; i++)
		json_array_append_new(paths, path_json(&route->nexthops[i]));
	return json_pack("{s:s, s:I, s:s, s:b, s:I, s:o, s:o, s:o}", "prefix",
	                 ip_prefix_text(&route->prefix).text, "table", (json_int_t)route->table,
	                 "kind", route->kind, "selected", route->selected, "metric",
	                 (json_int_t)route->metric, "nexthop_id", unless_zero(route->nexthop_id),
	                 "mtu", unless_zero(route->mtu), "paths", paths);
}

static void add_route(const struct listed_route *route, void *context)
{
	struct page *page = context;

	if (page_takes(page, route->prefix) &&
	    (!page->is_local_only || route->table == TABLE_ID_LOCAL))
		json_array_append_new(page->entries, route_json(route));
}

enum {
	ALL_TABLES = 0,
};

static int read_table_id(const char *text, uint32_t *id, struct error *error)
{
	static const char *const names[] = {"all", "default", "main", "local", NULL};
	static const uint32_t ids[] = {ALL_TABLES, TABLE_ID_DEFAULT, TABLE_ID_MAIN, TABLE_ID_LOCAL};
	int result;

	if (isdigit((uint8_t)text[0]))
		return value_number("table", text, (struct number_range){1, UINT32_MAX, 0}, id,
		                    error);
	result = value_choice("table", text, names, error);
	if (result < 0)
		return error_set(
			error, EINVAL,
			"`%.64s` is no table\n  give its number, or main, local, default or all",
			text);
	*id = ids[result];
	return 0;
}

static int choose_table(const struct mirror *mirror, const struct control_call *call, uint32_t *id,
                        struct error *error)
{
	const char *table = argument_text(call, "table"), *name = argument_text(call, "vrf");

	if (table != NULL && name != NULL)
		return error_set(error, EINVAL,
		                 "a VRF has its own table\n  give only one of --table and --vrf");
	if (name != NULL) {
		const struct interface_view *vrf = find_vrf(mirror, name, error);

		if (vrf == NULL)
			return -ENODEV;
		*id = vrf->iface.vrf_table;
	} else if (read_table_id(table ?: "main", id, error) != 0) {
		return -EINVAL;
	}
	if (*id == ALL_TABLES || mirror_keeps_table(mirror, *id))
		return 0;
	return error_set(error, ENOENT,
	                 "fwd does not keep table %u, as no ip rule leads its packets there\n"
	                 "  see the table with: ip route show table %u",
	                 *id, *id);
}

static json_t *close_route_page(const struct page *page, bool has_more, struct route_cursor cursor)
{
	json_t *answer = close_page(page, has_more, cursor.next);

	if (json_is_string(json_object_get(answer, "next")) && cursor.table != TABLE_ID_MAIN)
		json_object_set_new(
			answer, "next",
			json_sprintf("%s@%u", ip_prefix_text(&cursor.next).text, cursor.table));
	return answer;
}

json_t *command_routes(struct command_context *context, struct control_call *call,
                       struct error *error)
{
	const struct mirror *mirror = context->router->mirror;
	const char *from = argument_text(call, "from"),
		   *at = from != NULL ? strchr(from, '@') : NULL;
	char prefix[sizeof(struct ip_text)];
	struct route_cursor cursor;
	struct listed_table later;
	struct page page;
	uint32_t chosen;
	bool has_more;

	if (choose_table(mirror, call, &chosen, error) != 0)
		return NULL;
	cursor.table = chosen == ALL_TABLES ? TABLE_ID_MAIN : chosen;
	if (at != NULL) {
		snprintf(prefix, sizeof(prefix), "%.*s", (int)(at - from), from);
		from = prefix;
	}
	if ((at != NULL && read_table_id(at + 1, &cursor.table, error) != 0) ||
	    open_page(&page, call, from, error) != 0)
		return NULL;
	page.is_local_only = chosen == TABLE_ID_LOCAL;
	cursor.next = page.from;
	has_more = mirror_list_routes(mirror, &cursor, PAGE_ENTRIES, add_route, &page) &&
	           page_takes(&page, cursor.next);
	if (!has_more && chosen == ALL_TABLES && mirror_next_table(mirror, cursor.table, &later))
		return close_route_page(&page, true, (struct route_cursor){later.id, page.within});
	return close_route_page(&page, has_more, cursor);
}

static void add_neighbor(const struct listed_neighbor *neighbor, void *context)
{
	const char *state = neighbor->mac == NULL ? "unresolved"
	                    : neighbor->stale     ? "stale"
	                                          : "ready";
	struct page *page = context;

	if (!page_takes(page, ip_host_prefix(&neighbor->address)))
		return;
	json_array_append_new(page->entries,
	                      json_pack("{s:s, s:o, s:o?, s:s}", "address",
	                                ip_address_text(&neighbor->address).text, "interface",
	                                control_text(neighbor->interface), "mac",
	                                neighbor->mac != NULL ? stats_mac(neighbor->mac) : NULL,
	                                "state", state));
}

json_t *command_neighbors(struct command_context *context, struct control_call *call,
                          struct error *error)
{
	struct neighbor_cursor cursor;
	struct page page;
	bool has_more;

	if (open_page(&page, call, argument_text(call, "from"), error) != 0)
		return NULL;
	cursor.next = page.from.address;
	has_more = mirror_list_neighbors(context->router->mirror, &cursor, PAGE_ENTRIES,
	                                 add_neighbor, &page);
	return close_page(&page, has_more, ip_host_prefix(&cursor.next));
}
