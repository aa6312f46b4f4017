/* resync.h opens with the states and the invariants. */
#include "fwd/mirror/route/resync.h"

enum {
	/* Two dumps seldom skip the same route, so the first retries wait for no tick. */
	PROMPT_RETRIES = 2,
	RETRY_TICKS_MAX = 30,
};

void resync_destroy(struct resync *resync)
{
	prefix_tree_clear(&resync->boundaries.ipv4);
}

/* Whether a change that is reported now may have been made during the family's dump. */
static bool races_dump(const struct resync *resync, enum ip_family family)
{
	return (resync->state == RESYNC_DUMPING || resync->state == RESYNC_CATCHING_UP) &&
	       resync->families[family].is_covered;
}

static void note_gaps(struct resync *resync, enum ip_family family)
{
	bool *gaps = resync->families[family].may_have_gaps;

	if (races_dump(resync, family))
		gaps[false] = gaps[true] = true;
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
void resync_want(struct resync *resync, enum ip_family family)
{
	resync->families[family].is_wanted = true;
	note_gaps(resync, family);
}

void resync_want_all(struct resync *resync)
{
	for (int family = 0; family < IP_FAMILIES; family++)
		resync_want(resync, family);
}

void resync_note_loss(struct resync *resync)
{
	resync_want_all(resync);
	for (int family = 0; family < IP_FAMILIES; family++)
		resync->families[family].may_lack_routes = true;
}

static bool is_ipv6_link_local(const struct ip_prefix *prefix)
{
	static const struct ip_prefix link_local = {{IPV6, {0xfe, 0x80}}, 10};

	return ip_prefix_covers(&link_local, prefix);
}

void resync_note_boundary(struct resync *resync, const struct ip_prefix *prefix,
                          bool in_local_table)
{
	struct dump_boundaries *boundaries = &resync->boundaries;
	struct ip_prefix host = ip_host_prefix(&prefix->address);

	if (host.address.family == IPV4) {
		if (prefix_tree_put(&boundaries->ipv4, &host, (union tree_value){.number = 1}) != 0)
			note_gaps(resync, IPV4);
		return;
	}
	boundaries->in_ipv6_table[in_local_table] = true;
	/* The dump goes by rising addresses, and shows a prefix after all that it covers. */
	boundaries->past_ipv6_link_local |=
		!in_local_table && (prefix->address.bytes[0] >= 0xfe || prefix->length < 8);
}

/*
 * IPv4 counts only among the routes of one address. IPv6 counts through a whole table, so that any
 * deletion behind a boundary matters. Link-local routes, which come and go with every interface,
 * are known to lie near the table's end.
 */
void resync_note_deletion(struct resync *resync, const struct ip_prefix *prefix,
                          bool in_local_table)
{
	const struct dump_boundaries *boundaries = &resync->boundaries;
	struct ip_prefix host = ip_host_prefix(&prefix->address);
	enum ip_family family = host.address.family;
	bool *gaps = &resync->families[family].may_have_gaps[in_local_table];

	if (!races_dump(resync, family))
		return;
	if (family == IPV4 && prefix_tree_get(&boundaries->ipv4, &host).number != 0)
		note_gaps(resync, IPV4); /* the two tables share one trie, and so the count */
	else if (family == IPV6 && !in_local_table && is_ipv6_link_local(prefix))
		*gaps |= boundaries->past_ipv6_link_local;
	else if (family == IPV6)
		*gaps |= boundaries->in_ipv6_table[in_local_table];
}

void resync_note_out_of_memory(struct resync *resync, enum ip_family family)
{
	struct resync_family *starved = &resync->families[family];

	starved->is_untrusted = starved->is_unsure = starved->ran_out_of_memory = true;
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
	return resync->families[IPV4].is_wanted || resync->families[IPV6].is_wanted ||
	       (resync->state == RESYNC_BACKING_OFF && resync->retry_in == 0);
}

/* A family that is right is left out, since a shorter dump is likelier to meet no change. */
enum resync_state resync_begin_turn(struct resync *resync)
{
	if ((resync->state == RESYNC_IDLE || resync->state == RESYNC_BACKING_OFF) && is_due(resync))
		resync->state = RESYNC_DRAINING;
	for (int i = 0; resync->state == RESYNC_DRAINING && i < IP_FAMILIES; i++) {
		struct resync_family *family = &resync->families[i];

		family->is_covered |= family->is_wanted || family->is_unsure;
		family->is_wanted = false;
	}
	return resync->state;
}

void resync_drained(struct resync *resync)
{
	resync->state = RESYNC_DUMPING;
	for (int i = 0; i < IP_FAMILIES; i++) {
		struct resync_family *family = &resync->families[i];

		family->generation += family->is_covered;
		family->may_have_gaps[false] = family->may_have_gaps[true] = false;
		family->found_stale = family->ran_out_of_memory = false;
	}
}

void resync_dump_ended(struct resync *resync, bool is_whole)
{
	for (int family = 0; !is_whole && family < IP_FAMILIES; family++)
		note_gaps(resync, family);
	resync->state = RESYNC_CATCHING_UP;
}

void resync_caught_up(struct resync *resync)
{
	resync->state = RESYNC_SWEEPING;
	prefix_tree_clear(&resync->boundaries.ipv4);
	resync->boundaries = (struct dump_boundaries){0};
}

bool resync_sweeps(struct resync *resync, enum ip_family family, struct rib_route *route)
{
	struct resync_family *swept = &resync->families[family];

	if (route->generation == swept->generation)
		return false;
	if (!swept->may_have_gaps[route->in_local_table])
		return true;
	/* Keeps the generation just behind, so that the counter cannot wrap round to it. */
	route->generation = swept->generation - 1;
	route->stale = swept->found_stale = true;
	return false;
}

/* Gaps do no harm if the dump has shown every known route, and no other can exist. */
static void conclude(struct resync_family *family)
{
	bool has_gaps = family->may_have_gaps[false] || family->may_have_gaps[true];

	if (!has_gaps && !family->is_wanted)
		family->may_lack_routes = false;
	if (!has_gaps && !family->ran_out_of_memory)
		family->is_untrusted = false;
	family->is_unsure = family->is_untrusted || family->found_stale ||
	                    (has_gaps && family->may_lack_routes);
	family->is_covered = false;
}

void resync_swept(struct resync *resync)
{
	bool is_unsure = false;

	resync->completed++;
	for (int i = 0; i < IP_FAMILIES; i++) {
		if (resync->families[i].is_covered)
			conclude(&resync->families[i]);
		is_unsure |= resync->families[i].is_unsure;
	}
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
