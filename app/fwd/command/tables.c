/*
 * Lists routes and neighbours a page at a time, so that a full table holds up nothing. Arguments:
 * `within`, a prefix; and `from`, which is the `next` of the page before.
 */
#include "command/tables.h"

#include "command/arguments.h"
#include "router/stats.h"
#include "syntax/value.h"

enum {
	PAGE_ENTRIES = 256
};

struct page {
	bool is_bounded;
	struct ip_prefix within, from;
	json_t *entries;
};

static int open_page(struct page *page, const struct control_call *call, struct error *error)
{
	const char *within = argument_text(call, "within"), *from = argument_text(call, "from");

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
	return json_pack("{s:s, s:s, s:b, s:I, s:o, s:o, s:o}", "prefix",
	                 ip_prefix_text(&route->prefix).text, "kind", route->kind, "selected",
	                 route->selected, "metric", (json_int_t)route->metric, "nexthop_id",
	                 unless_zero(route->nexthop_id), "mtu", unless_zero(route->mtu), "paths",
	                 paths);
}

static void add_route(const struct listed_route *route, void *context)
{
	struct page *page = context;

	if (page_takes(page, route->prefix))
		json_array_append_new(page->entries, route_json(route));
}

json_t *command_routes(struct command_context *context, struct control_call *call,
                       struct error *error)
{
	struct route_cursor cursor;
	struct page page;
	bool has_more;

	if (open_page(&page, call, error) != 0)
		return NULL;
	cursor.next = page.from;
	has_more = mirror_list_routes(context->router->mirror, &cursor, PAGE_ENTRIES, add_route,
	                              &page);
	return close_page(&page, has_more, cursor.next);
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

	if (open_page(&page, call, error) != 0)
		return NULL;
	cursor.next = page.from.address;
	has_more = mirror_list_neighbors(context->router->mirror, &cursor, PAGE_ENTRIES,
	                                 add_neighbor, &page);
	return close_page(&page, has_more, ip_host_prefix(&cursor.next));
}
