/*
 * route_look_up() for up to 64 packets at once. It is compiled for each instruction set.
 *
 * A rule's tests narrow a mask, and the packets that are left are its table's share. When the rules
 * have dealt all packets out, the shares are looked up together. Those that find no route go on
 * with the next rule, in another round. The table `local` is never looked at: a filter finds the
 * few packets that may be in it, and they are given NEXTHOP_SLOW, for the caller to look up singly.
 */
#pragma once

#include "fwd/policy/route_keys.h"
#include "fwd/table/table_shares.h"

/* Those of the packets whose destination may be in the table `local`. */
static inline uint64_t may_be_local(const struct fib *fib, const struct route_columns *route,
                                    uint64_t packets)
{
	const struct table *local;
	column_t words;

	if (route->common.family == IPV4)
		return own_sources_find(&fib->own_sources, route->to.first, route->count, packets);
	if (likely(atomic_load_explicit(&fib->local_ipv6_ranges, memory_order_relaxed) == 0)) {
#pragma GCC unroll 8
		for (size_t i = 0; i < route->count; i++)
			words[i] = read_word(column_address(&route->to, i) + IP_ADDRESS_BYTES -
			                     sizeof(uint32_t));
		return own_sources_find(&fib->local_ipv6, words, route->count, packets);
	}
	local = fib_table(fib, IPV6, TABLE_ID_LOCAL);
	if (local == NULL)
		return packets;
	table_lookup_column(local, &route->to, words, route->count);
	return packets & ~column_equal(words, route->count, NEXTHOP_NONE);
}

/* One slice on its way down the rules. */
struct column_walk {
	const struct fib *fib;
	const struct route_columns *route;
	uint32_t *nexthops;
	uint64_t pending; /* they meet the next rule */

	uint64_t tested; /* a bit for each shared test that has been made */
	uint64_t results[SHARED_TESTS_MAX];

	/* The lookups that are still to be made, and their rules. */
	struct table_shares shares;
	const struct route_rule *rules[SHARES_MAX];

	/* Those that have taken a goto or found no route, and the rules at which they go on. */
	size_t jump_count;
	uint64_t jumpers[COLUMN_LENGTH];
	const struct route_rule *targets[COLUMN_LENGTH];
};

static inline void walk_jump(struct column_walk *walk, uint64_t packets,
                             const struct route_rule *target)
{
	walk->pending &= ~packets;
	walk->jumpers[walk->jump_count] = packets;
	walk->targets[walk->jump_count++] = target;
}

static inline void walk_decide(struct column_walk *walk, uint64_t packets, uint32_t nexthop)
{
	walk->pending &= ~packets;
	FOR_EACH_BIT(i, packets)
		walk->nexthops[i] = nexthop;
}

/* Rules often have a test in common, such as the first word of their IPv6 prefixes. */
static inline uint64_t walk_test(struct column_walk *walk, const struct route_test *test)
{
	if (walk->tested >> test->shared & 1)
		return walk->results[test->shared];
	walk->tested |= (UINT64_C(1) << test->shared) & ~(UINT64_C(1) << NOT_SHARED);
	return walk->results[test->shared] =
	               route_field_in_range(walk->route, test->field, test->range);
}

static inline uint64_t walk_match(struct column_walk *walk, const struct route_rule *rule)
{
	const uint32_t unknown = walk->route->common.unknown;
	uint64_t passing = walk->pending;
	bool is_known = true;

	for (const struct route_test *test = rule->tests; test < rule->tests_end && passing != 0;
	     test++) {
		if (unlikely(unknown >> test->field & 1))
			is_known = false;
		else
			passing &= walk_test(walk, test);
	}
	if (unlikely(!is_known))
		walk_decide(walk, passing, NEXTHOP_SLOW);
	return walk->pending & (rule->is_inverted ? ~passing : passing);
}

/* The packets that pass the last test of a rule, or of one of its alternatives. */
static inline uint64_t column_among(const uint32_t *column, size_t count,
                                    const struct route_rule *rule)
{
	const struct route_rule *last = rule + rule->alternatives;
	uint64_t found = 0;

	for (size_t first = 0; first < count; first += 4L * LANES) {
		lanes_t truths[4] = {0};

		for (const struct route_rule *each = rule; each <= last; each++) {
			const struct word_range range = each->tests_end[-1].range;

#pragma GCC unroll 4
			for (size_t at = 0; at < 4; at++)
				truths[at] |= (lanes_t)((LANES_AT(column, first + at * LANES) &
				                         range.mask) == range.low);
		}
		found |= lanes_bits_of_four(truths) << first;
	}
	return found;
}

/* Matches a rule together with its alternatives, if it can, and then moves on to the last of them.
 */
static inline uint64_t walk_match_run(struct column_walk *walk, const struct route_rule **at)
{
	const struct route_columns *route = walk->route;
	const struct route_rule *rule = *at;
	const uint32_t *column =
		rule->alternatives != 0 ? route->columns[rule->tests_end[-1].field] : NULL;
	uint64_t passing = walk->pending;

	if (column == NULL || unlikely(route->common.unknown != 0))
		return walk_match(walk, rule);
	*at += rule->alternatives;
	for (const struct route_test *test = rule->tests; test < rule->tests_end - 1; test++)
		passing &= walk_test(walk, test);
	return passing != 0 ? passing & column_among(column, route->count, rule) : 0;
}

/* Sends those of the packets on to the next rule whose routes this one passes over. */
static __rte_noinline __rte_unused void
walk_pass_over(struct column_walk *walk, const struct route_rule *rule, uint64_t packets)
{
	uint32_t *nexthops = walk->nexthops;
	uint64_t passed = 0;

	FOR_EACH_BIT(i, packets) {
		if (!route_is_passed_over(walk->fib, rule, nexthops[i]))
			continue;
		if (unlikely(walk->route->common.unknown & ROUTE_PASSING_BIT) &&
		    nexthops[i] != NEXTHOP_NONE)
			nexthops[i] = NEXTHOP_SLOW;
		else
			passed |= UINT64_C(1) << i;
	}
	if (passed != 0)
		walk_jump(walk, passed, rule + 1);
}

static __rte_noinline __rte_unused void walk_look_up(struct column_walk *walk)
{
	const struct word_range no_route = {UINT32_MAX, NEXTHOP_NONE, NEXTHOP_THROW};
	struct table_shares *shares = &walk->shares;
	const size_t count = walk->route->count;
	uint32_t *nexthops = walk->nexthops;
	uint64_t all = 0, doubtful;
	column_t found;

	for (size_t share = 0; share < shares->count; share++)
		all |= shares->packets[share];
	if (likely(all == first_lanes(count))) {
		table_lookup_shares(shares, &walk->route->to, nexthops, count);
	} else {
		table_lookup_shares(shares, &walk->route->to, found, count);
		for (size_t first = 0; first < count; first += LANES)
			LANES_AT(nexthops, first) ^=
				(LANES_AT(nexthops, first) ^ LANES_AT(found, first)) &
				lanes_of_mask(all, first);
	}
	doubtful = column_in_range(nexthops, count, no_route);
	for (size_t share = 0; share < shares->count; share++) {
		const struct route_rule *rule = walk->rules[share];
		const uint64_t packets =
			shares->packets[share] &
			(rule->suppress_length == SUPPRESSES_NOTHING ? doubtful : UINT64_MAX);

		if (packets != 0)
			walk_pass_over(walk, rule, packets);
	}
	shares->count = 0;
}

static inline void walk_table(struct column_walk *walk, const struct route_rule *rule, uint32_t id,
                              uint64_t packets)
{
	const struct table *table = fib_table(walk->fib, walk->route->common.family, id);
	struct table_shares *shares = &walk->shares;

	if (unlikely(table == NULL)) {
		walk_decide(walk, id != TABLE_ID_OF_VRF ? packets : 0, NEXTHOP_SLOW);
		return;
	}
	/* It has none of these packets, once it is known to be whole. */
	if (id == TABLE_ID_LOCAL)
		return;
	if (unlikely(shares->count == SHARES_MAX))
		walk_look_up(walk);
	walk->pending &= ~packets;
	walk->rules[shares->count] = rule;
	shares->tables[shares->count] = table;
	shares->packets[shares->count++] = packets;
}

static inline void walk_rule(struct column_walk *walk, const struct route_rules *rules,
                             const struct route_rule *rule, uint64_t packets)
{
	const struct route_columns *route = walk->route;
	const uint32_t *vrf_tables = route->columns[ROUTE_VRF_TABLE];

	if (unlikely(rule->target != 0)) {
		walk_jump(walk, packets, &rules->rules[rule->target]);
	} else if (unlikely(rule->verdict != NEXTHOP_NONE)) {
		walk_decide(walk, packets, rule->verdict);
	} else {
		while (packets != 0) {
			uint32_t id = rule->table ?: route->common.fields[ROUTE_VRF_TABLE];
			uint64_t alike = packets;

			if (rule->table == TABLE_ID_OF_VRF && vrf_tables != NULL) {
				id = vrf_tables[__builtin_ctzll(packets)];
				alike &= column_equal(vrf_tables, route->count, id);
			}
			walk_table(walk, rule, id, alike);
			packets &= ~alike;
		}
	}
}

static inline void walk_land_jumps(struct column_walk *walk, const struct route_rule *rule)
{
	for (size_t at = walk->jump_count; at-- > 0;) {
		if (walk->targets[at] != rule)
			continue;
		walk->pending |= walk->jumpers[at];
		walk->jumpers[at] = walk->jumpers[--walk->jump_count];
		walk->targets[at] = walk->targets[walk->jump_count];
	}
}

/* The first rule at which some jumper goes on. It lands those. */
static inline const struct route_rule *walk_resume(struct column_walk *walk)
{
	const struct route_rule *rule = walk->targets[0];

	for (size_t at = 1; at < walk->jump_count; at++)
		rule = RTE_MIN(rule, walk->targets[at]);
	walk_land_jumps(walk, rule);
	return rule;
}

/* One round down the rules. Afterwards every packet has a nexthop, or is among the jumpers. */
static __rte_always_inline void
walk_rules(struct column_walk *walk, const struct route_rules *rules, const struct route_rule *rule)
{
	const struct route_rule *end = rules->rules + rules->count;

	for (; rule < end && (walk->pending | walk->jump_count) != 0; rule++) {
		const uint64_t matching = walk_match_run(walk, &rule);

		if (matching != 0)
			walk_rule(walk, rules, rule, matching);
		walk_land_jumps(walk, rule + 1);
	}
	walk_decide(walk, walk->pending, NEXTHOP_NONE);
	if (walk->shares.count != 0)
		walk_look_up(walk);
}

/*
 * Fills the column of nexthops. Lanes that are not in `packets` get NEXTHOP_SLOW, and so do those
 * that it returns, for which route_look_up() may know more. `rules` may be NULL.
 */
static __rte_noinline __rte_unused uint64_t route_column(const struct fib *fib,
                                                         const struct route_rules *rules,
                                                         const struct route_columns *route,
                                                         uint64_t packets, uint32_t *nexthops)
{
	const struct word_range no_vrf = {UINT32_MAX, 0, 0};
	uint64_t left = packets;
	struct column_walk walk;

	for (size_t first = 0; first < route->count; first += LANES)
		LANES_AT(nexthops, first) = lanes_of(NEXTHOP_SLOW);
	if (unlikely(rules == NULL || packets == 0))
		return left;
	left &= may_be_local(fib, route, packets) |
	        (route->common.family == IPV4
	                 ? find_reserved(route->to.first, 0, route->count, IPV4)
	                 : find_reserved(route->to.first, 0, route->count, IPV6)) |
	        (rules->has_vrfs ? 0 : ~route_field_in_range(route, ROUTE_VRF, no_vrf));
	walk.fib = fib;
	walk.route = route;
	walk.nexthops = nexthops;
	walk.pending = packets & ~left;
	walk.tested = walk.jump_count = walk.shares.count = 0;
	for (const struct route_rule *first = rules->rules; first != NULL;
	     first = walk.jump_count != 0 ? walk_resume(&walk) : NULL)
		walk_rules(&walk, rules, first);
	return left;
}
