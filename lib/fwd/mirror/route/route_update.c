/* Applies Linux's route messages to the RIB. Each is harmless to repeat. */
#include <linux/rtnetlink.h>

#include "fwd/mirror/route/route_part.h"

/* Makes way for `route`, which NLM_F_REPLACE has put in the place of one of its rank. */
static void remove_replaced(struct route_part *part, struct route_table *table,
                            const struct ip_prefix *prefix, const struct rib_route *route)
{
	struct rib *rib = &table->rib;
	unsigned rivals = 0, siblings = 0;

	for (struct rib_route *old = rib_routes(rib, prefix); old != NULL; old = old->next) {
		rivals += route_is_of_rank(old, route);
		siblings += route_is_of_rank(old, route) && old->may_have_siblings;
	}
	if (rivals <= 1 || siblings == rivals) {
		rib_remove_if(rib, prefix, route_is_of_rank, route);
		return;
	}
	/* The message does not say which of these unlike routes has gone, so Linux gets all. */
	for (struct rib_route *old = rib_routes(rib, prefix); old != NULL; old = old->next)
		old->stale |= route_is_of_rank(old, route);
	resync_want_scope(&part->resync, table->scope);
}

/*
 * Every IPv6 interface has a route for fe80::/64 and one for ff00::/8. They decide nothing, so they
 * are kept only for the twins and the loopback, and thousands of others make no long list.
 */
static bool is_worth_keeping(const struct route_part *part, const struct ip_prefix *prefix,
                             const struct rib_route *route)
{
	const struct interface_view *interface;

	if (prefix->address.family != IPV6 || prefix->address.bytes[0] < 0xfe ||
	    ip_prefix_is_host(prefix) || !select_is_reserved(prefix) ||
	    route->ifindex <= LOOPBACK_IFINDEX)
		return true;
	interface = interface_find(part->selection.interfaces, route->ifindex);
	return interface != NULL && interface->kind == INTERFACE_TWIN;
}

static void add_route(struct route_part *part, struct route_table *table,
                      const struct route_message *decoder, struct rib_route *route,
                      enum placement placement)
{
	struct route_selection *selection = &part->selection;
	enum ip_family family = decoder->prefix.address.family;
	/* One that only Linux follows still shares its object's cache: see cached_length.h. */
	bool needs_group =
		route->kind == ROUTE_UNICAST ||
		(route->kind == ROUTE_OTHER && family == IPV6 && decoder->group.nexthop_id != 0);

	if (!is_worth_keeping(part, &decoder->prefix, route))
		return;
	if (part->reserve == NULL) {
		selection->starved[family] = true;
		return;
	}
	route->generation = table->scope->generation;
	route->group = needs_group ? rib_group_acquire(&selection->groups, &decoder->group) : NULL;
	if ((needs_group && route->group == NULL) ||
	    rib_add(&table->rib, &decoder->prefix, route, placement) != 0)
		selection->starved[family] = true;
	else
		silent_deletions_watch(&part->deletions, table, decoder, route);
	rib_group_release(route->group);
}

/* NULL for a table that no rule reaches. */
static struct route_table *table_of(const struct route_part *part, uint32_t id,
                                    const struct ip_prefix *prefix)
{
	struct route_table *table =
		route_table_find(&part->selection.tables, id, prefix->address.family);

	return table != NULL && !table->is_dropped ? table : NULL;
}

static void apply_addition(struct route_part *part, struct route_table *table,
                           struct route_message *decoder, uint16_t flags)
{
	bool replaces = flags & NLM_F_REPLACE;
	struct rib_route route;

	for (; route_message_next(decoder, &route); replaces = false) {
		if (replaces)
			remove_replaced(part, table, &decoder->prefix, &route);
		add_route(part, table, decoder, &route,
		          flags & NLM_F_APPEND ? PLACE_LAST : PLACE_FIRST);
	}
}

static void apply_deletion(struct route_part *part, struct route_table *table,
                           struct route_message *decoder)
{
	struct rib_route route;

	while (route_message_next(decoder, &route))
		rib_remove_if(&table->rib, &decoder->prefix, route_is_same, &route);
	resync_note_deletion(&part->resync, table->scope, &decoder->prefix,
	                     decoder->table == RT_TABLE_LOCAL);
}

static bool is_at(const struct dump_position *position, const struct route_message *decoder)
{
	return position->table == decoder->table &&
	       memcmp(&position->prefix, &decoder->prefix, sizeof(decoder->prefix)) == 0;
}

void route_update_notified(const struct nlmsghdr *message, void *context)
{
	struct route_part *part = context;
	struct route_message decoder;
	struct route_table *table;

	if (!route_message_open(&decoder, message))
		return;
	table = table_of(part, decoder.table, &decoder.prefix);
	if (table != NULL && message->nlmsg_type == RTM_DELROUTE)
		apply_deletion(part, table, &decoder);
	else if (table != NULL)
		apply_addition(part, table, &decoder, message->nlmsg_flags);
	if (message->nlmsg_type == RTM_NEWROUTE && decoder.prefix.address.family == IPV6)
		rib_groups_forget_departed(&part->selection.groups);
	if (table == NULL)
		return;
	select_prefix(&part->selection, table, &decoder.prefix);
	part->dumped.was_selected |=
		part->resync.state == RESYNC_DUMPING && is_at(&part->dumped, &decoder);
}

/*
 * Selecting is left to the sweep, as a prefix's routes of equal rank are out of order until all
 * have been dumped. A prefix that a notification had selected in that time is selected again.
 */
void route_update_dumped(const struct nlmsghdr *message, void *context)
{
	struct route_part *part = context;
	struct dump_position *position = &part->dumped;
	struct route_message decoder;
	struct route_table *table;
	struct rib_route route;

	if (message->nlmsg_type != RTM_NEWROUTE || !route_message_open(&decoder, message))
		return;
	if (position->was_selected && !is_at(position, &decoder)) {
		table = table_of(part, position->table, &position->prefix);
		if (table != NULL)
			select_prefix(&part->selection, table, &position->prefix);
		position->was_selected = false;
	}
	position->prefix = decoder.prefix;
	position->table = decoder.table;
	table = table_of(part, decoder.table, &decoder.prefix);
	while (table != NULL && table->scope->is_covered && route_message_next(&decoder, &route))
		add_route(part, table, &decoder, &route, PLACE_AS_DUMPED);
}
