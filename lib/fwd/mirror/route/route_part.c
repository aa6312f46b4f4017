/*
 * Follows route notifications, and reads the tables afresh when they are not enough: at the start,
 * after an overflow, and whenever Linux may have deleted routes in silence.
 *
 * A resync marks and sweeps, so workers go on forwarding. Notifications that arrive during the dump
 * are applied after it; each may repeat what the dump showed, and so must be harmless to repeat.
 */
#include <errno.h>
#include <linux/rtnetlink.h>
#include <stdlib.h>

#include "fwd/mirror/mirror_parts.h"
#include "fwd/mirror/route/nexthop_object.h"
#include "fwd/mirror/route/route_message.h"

enum {
	NEWS_PER_TURN = 512,
	DUMP_PARTS_PER_TURN = 2,
	PREFIXES_PER_TURN = 2048,
	PROMPT_RETRIES = 2,
	RETRY_SECONDS_MAX = 30,
	RESERVE_BYTES = 8 << 20,
};

/* Makes way for `route`, which NLM_F_REPLACE has put in the place of one of its rank. */
static void remove_replaced(struct mirror *mirror, const struct ip_prefix *prefix,
                            const struct rib_route *route)
{
	struct rib *rib = &mirror->selection.rib;
	unsigned rivals = 0, siblings = 0;

	for (struct rib_route *old = rib_routes(rib, prefix); old != NULL; old = old->next) {
		rivals += route_is_of_rank(old, route);
		siblings += route_is_of_rank(old, route) && old->may_have_siblings;
	}
	if (rivals <= 1 || siblings == rivals) {
		rib_remove_if(rib, prefix, route_is_of_rank, route);
		return;
	}
	/* The message does not say which of several unlike routes has gone. */
	for (struct rib_route *old = rib_routes(rib, prefix); old != NULL; old = old->next)
		old->stale |= route_is_of_rank(old, route);
	mirror->routes.wanted = true;
}

static void add_route(struct mirror *mirror, const struct route_message *decoder,
                      struct rib_route *route, enum placement placement)
{
	struct route_selection *selection = &mirror->selection;
	bool needs_group = route->kind == ROUTE_UNICAST;

	if (mirror->routes.reserve == NULL) {
		selection->starved[decoder->prefix.address.family] = true;
		return;
	}
	route->generation = mirror->routes.generations[decoder->prefix.address.family];
	route->group = needs_group ? rib_group_acquire(&selection->groups, &decoder->group) : NULL;
	if ((needs_group && route->group == NULL) ||
	    rib_add(&selection->rib, &decoder->prefix, route, placement) != 0)
		selection->starved[decoder->prefix.address.family] = true;
	rib_group_release(route->group);
}

/*
 * Linux resumes a dump by counting, so a deletion can make it skip a route. IPv6 counts through the
 * whole table, and IPv4 only among the routes of one address.
 */
static bool may_have_spoilt_dump(const struct route_sync *sync, const struct ip_prefix *deleted)
{
	struct ip_prefix host = ip_host_prefix(&deleted->address);

	return sync->stage == RESYNC_CATCHING_UP && sync->covers[host.address.family] &&
	       (host.address.family == IPV6 || prefix_tree_get(&sync->seams, &host).number != 0);
}

static void note_seam(struct route_sync *sync)
{
	struct ip_prefix host = ip_host_prefix(&sync->last_dumped.address);

	if (host.address.family == IPV4)
		sync->raced[IPV4] |=
			prefix_tree_put(&sync->seams, &host, (union tree_value){.number = 1}) != 0;
}

static void note_gaps(struct route_sync *sync)
{
	for (int family = 0; family < IP_FAMILIES; family++)
		sync->raced[family] |= sync->covers[family];
}

static void apply(struct mirror *mirror, const struct nlmsghdr *message,
                  struct route_message *decoder)
{
	struct route_sync *sync = &mirror->routes;
	const struct ip_prefix *prefix = &decoder->prefix;
	bool dumped = sync->stage == RESYNC_DUMPING;
	bool replaces = !dumped && message->nlmsg_flags & NLM_F_REPLACE;
	enum placement placement = message->nlmsg_flags & NLM_F_APPEND ? PLACE_LAST : PLACE_FIRST;
	struct rib_route route;

	sync->saw_nexthop_objects |= decoder->group.nexthop_id != 0;
	for (; route_message_next(decoder, &route); replaces = false) {
		if (message->nlmsg_type == RTM_DELROUTE) {
			rib_remove_if(&mirror->selection.rib, prefix, route_is_same, &route);
			sync->raced[prefix->address.family] |= may_have_spoilt_dump(sync, prefix);
			continue;
		}
		if (replaces)
			remove_replaced(mirror, prefix, &route);
		add_route(mirror, decoder, &route, dumped ? PLACE_AS_DUMPED : placement);
	}
	/* Halfway through its dump, a prefix's routes of equal rank are out of order. */
	if (dumped)
		sync->last_dumped = *prefix;
	else
		select_prefix(&mirror->selection, prefix);
}

/* Its routes are not kept, so only a dump tells whether a deletion has left any. */
static void note_default_table(struct mirror *mirror, const struct nlmsghdr *message)
{
	struct route_sync *sync = &mirror->routes;

	if (message->nlmsg_type == RTM_DELROUTE) {
		sync->wanted = true;
		return;
	}
	select_default_table(&mirror->selection, true);
	sync->default_table_generation = sync->generations[IPV4];
}

static void take_route(const struct nlmsghdr *message, void *context)
{
	struct mirror *mirror = context;
	struct route_message decoder;

	if (message->nlmsg_type == RTM_DELNEXTHOP)
		rib_groups_forget_object(&mirror->selection.groups, nexthop_object_id(message));
	if ((message->nlmsg_type != RTM_NEWROUTE && message->nlmsg_type != RTM_DELROUTE) ||
	    !route_message_open(&decoder, message))
		return;
	if (decoder.table == RT_TABLE_MAIN || decoder.table == RT_TABLE_LOCAL)
		apply(mirror, message, &decoder);
	else if (decoder.table == RT_TABLE_DEFAULT && decoder.prefix.address.family == IPV4)
		note_default_table(mirror, message);
}

/* Two dumps seldom skip the same route, so the first retries are prompt. Then they slow down. */
static void retry(struct route_sync *sync)
{
	if (sync->retry_in != 0)
		return;
	if (++sync->retries <= PROMPT_RETRIES)
		sync->retry_wanted = true;
	else
		sync->retry_in =
			RTE_MIN(sync->retries - PROMPT_RETRIES, (unsigned)RETRY_SECONDS_MAX);
}

static bool is_clean(const struct route_sync *sync, enum ip_family family)
{
	return !sync->raced[family] && !sync->untrusted[family];
}

/* A retry leaves out a family that is clean, since a shorter dump is likelier to meet no change. */
static void begin_dump(struct mirror *mirror)
{
	struct netlink *netlink = &mirror->sockets[ASK_FOR_ROUTES];
	struct route_sync *sync = &mirror->routes;
	struct rtmsg *request;

	if (sync->wanted)
		netlink_discard(&mirror->sockets[NEWS_OF_ROUTES]);
	/*
	 * Linux announces a change before it has finished making it. An empty change of our own
	 * queues for the same lock, so after it the tables hold all that was announced.
	 */
	link_change(netlink, LOOPBACK_IFINDEX, (struct link_change){0});

	for (int family = 0; family < IP_FAMILIES; family++) {
		sync->covers[family] = sync->wanted || !is_clean(sync, family);
		sync->generations[family] += sync->covers[family];
		sync->raced[family] = sync->starved[family] = false;
	}
	sync->reserve = sync->reserve ?: malloc(RESERVE_BYTES);
	sync->wanted = sync->retry_wanted = false;
	sync->stage = RESYNC_DUMPING;
	request = netlink_begin(netlink, RTM_GETROUTE, NLM_F_DUMP, sizeof(*request));
	if (sync->covers[IPV4] != sync->covers[IPV6])
		request->rtm_family = sync->covers[IPV4] ? AF_INET : AF_INET6;
	if (netlink_send(netlink) != 0)
		note_gaps(sync);
}

static void read_dump(struct mirror *mirror)
{
	struct netlink *netlink = &mirror->sockets[ASK_FOR_ROUTES];
	struct route_sync *sync = &mirror->routes;
	int result = 1;

	for (unsigned count = 0; result > 0 && count < DUMP_PARTS_PER_TURN; count++) {
		result = netlink_read(netlink, take_route, mirror);
		note_seam(sync);
	}
	if (result > 0)
		return;
	if (result < 0 || netlink->interrupted)
		note_gaps(sync);
	sync->stage = RESYNC_CATCHING_UP;
}

/* Returns true once none is left. */
static bool read_news(struct mirror *mirror)
{
	struct route_sync *sync = &mirror->routes;

	for (unsigned count = 0; count < NEWS_PER_TURN; count++) {
		int result = netlink_read(&mirror->sockets[NEWS_OF_ROUTES], take_route, mirror);

		if (result == -EAGAIN)
			return true;
		sync->wanted |= result < 0;
		if (result < 0 && sync->stage == RESYNC_CATCHING_UP)
			note_gaps(sync);
	}
	return false;
}

struct sweep {
	uint8_t generation;
	bool raced;
};

/*
 * If the dump may have had gaps, an unseen route is kept but left to Linux, which is never wrong.
 */
static bool has_gone(struct rib_route *route, const void *context)
{
	const struct sweep *sweep = context;

	if (route->generation == sweep->generation)
		return false;
	route->generation = sweep->generation - 1;
	route->stale = true;
	return !sweep->raced;
}

static void finish_resync(struct mirror *mirror)
{
	struct route_sync *sync = &mirror->routes;
	bool clean = true;

	sync->stage = RESYNC_IDLE;
	sync->completed++;
	prefix_tree_clear(&sync->seams);
	if (sync->default_table_generation != sync->generations[IPV4])
		select_default_table(&mirror->selection, false);
	for (int family = 0; family < IP_FAMILIES; family++) {
		/* Only a resync that had memory throughout makes up for what was not held. */
		if (sync->untrusted[family] && !sync->starved[family] && !sync->raced[family]) {
			sync->untrusted[family] = false;
			mirror->links_changed = true;
		}
		clean &= is_clean(sync, family);
	}
	if (clean)
		sync->retry_in = sync->retries = 0;
	else
		retry(sync);
	sync->retry_wanted &= !clean;
}

static void walk(struct mirror *mirror)
{
	struct route_sync *sync = &mirror->routes;
	struct route_selection *selection = &mirror->selection;
	struct ip_prefix *cursor = &sync->cursor;

	for (unsigned count = 0; sync->walking && count < PREFIXES_PER_TURN; count++) {
		enum ip_family family = cursor->address.family;
		struct sweep sweep = {sync->generations[family], sync->raced[family]};

		selection->rebuilding = sync->untrusted[family];
		if (sync->stage == RESYNC_SWEEPING)
			rib_remove_if(&selection->rib, cursor, has_gone, &sweep);
		select_prefix(selection, cursor);
		sync->walking = rib_next(&selection->rib, cursor);
	}
}

static void begin_walk(struct route_sync *sync, enum ip_family first)
{
	sync->walking = true;
	sync->walk_again = false;
	sync->cursor = (struct ip_prefix){.address.family = first};
}

/*
 * A table that lacks a route would send its traffic by a cover, so none of the family may use it.
 */
static void heed_selection(struct mirror *mirror)
{
	struct route_sync *sync = &mirror->routes;
	struct route_selection *selection = &mirror->selection;

	/* A walk in progress goes on, so that a flapping link cannot keep it from ever ending. */
	sync->walk_again |= selection->claims_changed || selection->groups.choices_changed;
	selection->claims_changed = selection->groups.choices_changed = false;
	for (int family = 0; family < IP_FAMILIES; family++) {
		if (!selection->starved[family])
			continue;
		selection->starved[family] = false;
		free(sync->reserve);
		sync->reserve = NULL;
		mirror->links_changed |= !sync->untrusted[family];
		sync->untrusted[family] = sync->starved[family] = true;
		if (sync->stage == RESYNC_IDLE)
			retry(sync);
	}
}

bool mirror_routes_turn(struct mirror *mirror)
{
	struct route_sync *sync = &mirror->routes;
	struct rib_group_table *groups = &mirror->selection.groups;
	bool caught_up;

	if (sync->wanted && sync->stage == RESYNC_IDLE)
		begin_dump(mirror);
	if (sync->stage == RESYNC_DUMPING)
		read_dump(mirror);
	caught_up = sync->stage != RESYNC_DUMPING && read_news(mirror);
	sync->wanted |= groups->routes_changed_kind;
	groups->routes_changed_kind = false;
	/* A daemon often moves its routes off an object and then deletes it, which leaves none. */
	if (caught_up && groups->has_new_orphans) {
		sync->wanted |= rib_groups_have_orphans(groups);
		groups->has_new_orphans = false;
	}
	if (caught_up && sync->stage == RESYNC_CATCHING_UP) {
		sync->stage = RESYNC_SWEEPING;
		begin_walk(sync,
		           sync->covers[IPV4] || sync->walking || sync->walk_again ? IPV4 : IPV6);
	} else if (sync->walk_again && !sync->walking) {
		begin_walk(sync, IPV4);
	}
	if (sync->walking)
		walk(mirror);
	heed_selection(mirror);
	if (!sync->walking && sync->stage == RESYNC_SWEEPING)
		finish_resync(mirror);
	/* With no news waiting, so that older changes are not taken to have raced it. */
	if (caught_up && sync->retry_wanted && sync->stage == RESYNC_IDLE)
		begin_dump(mirror);
	return caught_up && sync->stage == RESYNC_IDLE && !sync->wanted && !sync->walking &&
	       !sync->walk_again;
}

void mirror_routes_tick(struct mirror *mirror)
{
	struct route_sync *sync = &mirror->routes;

	if (sync->retry_in != 0 && --sync->retry_in == 0)
		sync->retry_wanted = true;
}
