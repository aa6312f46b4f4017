/* resync.h opens with the states and the invariants. */
#include "fwd/mirror/route/resync.h"

enum {
	/* Two dumps seldom skip the same route, so the first retries wait for no tick. */
	PROMPT_RETRIES = 2,
	RETRY_TICKS_MAX = 30,
};

#define FOR_EACH_SCOPE(scope, resync, family) \
	for (struct resync_scope * (scope) = &(resync)->families[family].main; (scope) != NULL; \
	     (scope) = (scope)->next)

void resync_destroy(struct resync *resync)
{
	prefix_tree_clear(&resync->ipv4_boundaries);
}

void resync_add_scope(struct resync *resync, enum ip_family family, struct resync_scope *scope)
{
	scope->next = resync->families[family].main.next;
	resync->families[family].main.next = scope;
}

void resync_load_scope(struct resync *resync, struct resync_scope *scope)
{
	scope->is_retired = false;
	scope->may_lack_routes = true;
	resync_want_scope(resync, scope);
}

void resync_retire_scope(struct resync_scope *scope)
{
	*scope = (struct resync_scope){
		.next = scope->next, .is_retired = true, .generation = scope->generation};
}

void resync_remove_scope(struct resync *resync, enum ip_family family, struct resync_scope *scope)
{
	struct resync_scope *before = &resync->families[family].main;

	while (before->next != scope)
		before = before->next;
	before->next = scope->next;
}

static bool is_reading(const struct resync *resync)
{
	return resync->state == RESYNC_DUMPING || resync->state == RESYNC_CATCHING_UP;
}

/* Whether a change that is reported now may have been made during the scope's dump. */
static bool races_dump(const struct resync *resync, const struct resync_scope *scope)
{
	return is_reading(resync) && scope->is_covered;
}

static void note_gaps(const struct resync *resync, struct resync_scope *scope)
{
	if (races_dump(resync, scope))
		scope->may_have_gaps[false] = scope->may_have_gaps[true] = true;
}

static void back_off(struct resync *resync)
{
	resync->state = RESYNC_BACKING_OFF;
	resync->retry_in =
		++resync->retries <= PROMPT_RETRIES
			? 0
			: RTE_MIN(resync->retries - PROMPT_RETRIES, (unsigned)RETRY_TICKS_MAX);
}

/* The silent deletions that call for the next dump may also have spoilt the present one. */
void resync_want_scope(struct resync *resync, struct resync_scope *scope)
{
	if (scope->is_retired)
		return;
	scope->is_wanted = resync->is_wanted = true;
	note_gaps(resync, scope);
}

void resync_want(struct resync *resync, enum ip_family family)
{
	FOR_EACH_SCOPE(scope, resync, family)
		resync_want_scope(resync, scope);
}

void resync_want_all(struct resync *resync)
{
	for (int family = 0; family < IP_FAMILIES; family++)
		resync_want(resync, family);
}

void resync_note_loss(struct resync *resync)
{
	resync_want_all(resync);
	for (int family = 0; family < IP_FAMILIES; family++) {
		FOR_EACH_SCOPE(scope, resync, family)
			scope->may_lack_routes = true;
	}
}

static bool is_ipv6_link_local(const struct ip_prefix *prefix)
{
	static const struct ip_prefix link_local = {{IPV6, {0xfe, 0x80}}, 10};

	return ip_prefix_covers(&link_local, prefix);
}

void resync_note_boundary(struct resync *resync, struct resync_scope *scope,
                          const struct ip_prefix *prefix, bool in_local_table)
{
	struct ip_prefix host = ip_host_prefix(&prefix->address);

	if (host.address.family == IPV4) {
		if (prefix_tree_put(&resync->ipv4_boundaries, &host,
		                    (union tree_value){.number = 1}) != 0)
			note_gaps(resync, scope);
		return;
	}
	scope->has_boundary[in_local_table] = true;
	/* The dump goes by rising addresses, and shows a prefix after all that it covers. */
	scope->has_boundary_past_link_local |=
		!in_local_table && (prefix->address.bytes[0] >= 0xfe || prefix->length < 8);
}

/*
 * IPv4 counts only among the routes of one address. IPv6 counts through a whole table, so that any
 * deletion behind a boundary matters. Link-local routes, which come and go with every interface,
 * are known to lie near the table's end.
 */
void resync_note_deletion(struct resync *resync, struct resync_scope *scope,
                          const struct ip_prefix *prefix, bool in_local_table)
{
	struct ip_prefix host = ip_host_prefix(&prefix->address);
	enum ip_family family = host.address.family;
	bool *gaps = &scope->may_have_gaps[in_local_table];

	if (!races_dump(resync, scope))
		return;
	if (family == IPV4 && prefix_tree_get(&resync->ipv4_boundaries, &host).number != 0)
		note_gaps(resync, scope); /* main and local share one trie, and so the count */
	else if (family == IPV6 && !in_local_table && is_ipv6_link_local(prefix))
		*gaps |= scope->has_boundary_past_link_local;
	else if (family == IPV6)
		*gaps |= scope->has_boundary[in_local_table];
}

/*
 * The RIB may not hold the link's routes for fe80::/64 and ff00::/8, but a dump counts them. The
 * second is in `local`, or near the end of a VRF's table like the first.
 */
void resync_note_lost_link(struct resync *resync)
{
	if (!is_reading(resync))
		return;
	FOR_EACH_SCOPE(scope, resync, IPV6) {
		scope->may_have_gaps[false] |= scope->has_boundary_past_link_local;
		scope->may_have_gaps[true] |= scope->has_boundary[true];
	}
}

void resync_note_out_of_memory(struct resync *resync, enum ip_family family)
{
	struct resync_family *starved = &resync->families[family];

	starved->is_untrusted = starved->main.is_unsure = starved->ran_out_of_memory = true;
	if (resync->state == RESYNC_IDLE)
		back_off(resync);
}

void resync_tick(struct resync *resync)
{
	if (resync->state == RESYNC_BACKING_OFF && resync->retry_in > 0)
		resync->retry_in--;
}

static bool is_due(const struct resync *resync)
{
	return resync->is_wanted || (resync->state == RESYNC_BACKING_OFF && resync->retry_in == 0);
}

/* A scope that is right is left out, since a shorter dump is likelier to meet no change. */
static void cover(struct resync *resync, enum ip_family family)
{
	FOR_EACH_SCOPE(scope, resync, family) {
		scope->is_covered |=
			!scope->is_retired && (scope->is_wanted || scope->is_unsure ||
		                               resync->families[family].main.is_covered);
		scope->is_wanted = false;
	}
}

enum resync_state resync_begin_turn(struct resync *resync)
{
	if ((resync->state == RESYNC_IDLE || resync->state == RESYNC_BACKING_OFF) && is_due(resync))
		resync->state = RESYNC_DRAINING;
	if (resync->state == RESYNC_DRAINING) {
		cover(resync, IPV4);
		cover(resync, IPV6);
		resync->is_wanted = false;
	}
	return resync->state;
}

void resync_drained(struct resync *resync)
{
	resync->state = RESYNC_DUMPING;
	for (int family = 0; family < IP_FAMILIES; family++) {
		resync->families[family].ran_out_of_memory = false;
		FOR_EACH_SCOPE(scope, resync, family) {
			scope->generation += scope->is_covered;
			scope->may_have_gaps[false] = scope->may_have_gaps[true] = false;
			scope->has_boundary[false] = scope->has_boundary[true] = false;
			scope->found_stale = scope->has_boundary_past_link_local = false;
		}
	}
}

void resync_dump_ended(struct resync *resync, bool is_whole)
{
	for (int family = 0; !is_whole && family < IP_FAMILIES; family++) {
		FOR_EACH_SCOPE(scope, resync, family)
			note_gaps(resync, scope);
	}
	resync->state = RESYNC_CATCHING_UP;
}

void resync_caught_up(struct resync *resync)
{
	resync->state = RESYNC_SWEEPING;
	prefix_tree_clear(&resync->ipv4_boundaries);
}

bool resync_sweeps(struct resync_scope *scope, struct rib_route *route)
{
	if (route->generation == scope->generation)
		return false;
	if (!scope->may_have_gaps[route->in_local_table])
		return true;
	/* Keeps the generation just behind, so that the counter cannot wrap round to it. */
	route->generation = scope->generation - 1;
	route->stale = scope->found_stale = true;
	return false;
}

/* Gaps do no harm if the dump has shown every known route, and no other can exist. Returns whether
 * it may have had any. */
static bool conclude_scope(struct resync_scope *scope)
{
	bool has_gaps = scope->may_have_gaps[false] || scope->may_have_gaps[true];

	if (!has_gaps && !scope->is_wanted)
		scope->may_lack_routes = false;
	scope->is_loaded |= !scope->may_lack_routes;
	scope->is_unsure = scope->found_stale || (has_gaps && scope->may_lack_routes);
	scope->is_covered = false;
	return has_gaps;
}

/* Returns whether any of its scopes is unsure. */
static bool conclude_family(struct resync *resync, enum ip_family family)
{
	struct resync_family *all = &resync->families[family];
	bool is_whole = all->main.is_covered && !all->ran_out_of_memory, is_unsure = false;

	FOR_EACH_SCOPE(scope, resync, family) {
		if (scope->is_covered && conclude_scope(scope))
			is_whole = false;
		is_unsure |= scope->is_unsure;
	}
	all->is_untrusted &= !is_whole;
	all->main.is_unsure |= all->is_untrusted;
	return is_unsure || all->is_untrusted;
}

void resync_swept(struct resync *resync)
{
	bool is_unsure = false;

	resync->completed++;
	for (int family = 0; family < IP_FAMILIES; family++)
		is_unsure |= conclude_family(resync, family);
	if (is_unsure) {
		back_off(resync);
	} else {
		resync->state = RESYNC_IDLE;
		resync->retries = 0;
	}
}

bool resync_is_busy(const struct resync *resync)
{
	return is_due(resync) ||
	       (resync->state != RESYNC_IDLE && resync->state != RESYNC_BACKING_OFF);
}

bool resync_is_settled(const struct resync *resync)
{
	return resync->state == RESYNC_IDLE && !is_due(resync);
}
