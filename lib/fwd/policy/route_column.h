/*
 * route_look_up() for up to 64 packets at once. It is compiled for each instruction set.
 *
 * A rule's tests narrow a mask, and its table is looked up for the packets that are left. The table
 * `local` is never looked at: a filter finds the few packets that may be in it, and they are given
 * NEXTHOP_SLOW, for the caller to look up singly.
 */
#pragma once

#include "fwd/policy/route_rules.h"
#include "fwd/table/table_column.h"

struct route_columns {
	size_t count;
	struct route_key common; /* has each field that has no column */
	const uint32_t *columns[ROUTE_FIELDS];
	struct ipv6_destinations to; /* the destinations as they lie; IPv4 has only `first` */
	column_t room[ROUTE_FIELDS];
};

/* The caller adds the destination's columns, `to`, and those that the rules read. */
static inline void route_columns_begin(struct route_columns *route, enum ip_family family,
                                       size_t count)
{
	route->count = count;
	route->common = (struct route_key){.family = family};
	memset(route->columns, 0, sizeof(route->columns));
}

/* A column of its own for a field, for the caller to fill. */
static inline uint32_t *route_columns_add(struct route_columns *route, enum route_field field)
{
	route->columns[field] = route->room[field];
	return route->room[field];
}

static inline struct route_key route_columns_key(const struct route_columns *route, size_t i)
{
	struct route_key key = route->common;

	for (int field = 0; field < ROUTE_FIELDS; field++) {
		if (route->columns[field] != NULL)
			key.fields[field] = route->columns[field][i];
	}
	return key;
}

static inline void column_reverse_bytes(uint32_t *to, const uint32_t *from, size_t count)
{
	for (size_t first = 0; first < count; first += LANES)
		LANES_AT(to, first) = lanes_reverse_bytes(LANES_AT(from, first));
}

/* Where each packet has come in: all by `sole`, or if that is NULL, by their lanes of `ins`. */
struct arrivals {
	const struct iface *sole;
	const struct iface *const *ins;
};

static inline const struct iface *arrival_of(struct arrivals arrivals, size_t i)
{
	return arrivals.sole ?: arrivals.ins[i];
}

static inline void route_columns_set_arrivals(struct route_columns *route, struct arrivals arrivals,
                                              uint64_t packets)
{
	static const enum route_field fields[] = {ROUTE_IIF, ROUTE_VRF, ROUTE_VRF_TABLE};

	if (arrivals.sole != NULL) {
		route_key_set_arrival(&route->common, arrivals.sole);
		return;
	}
	FOR_EACH_BIT(i, packets) {
		route_key_set_arrival(&route->common, arrivals.ins[i]);
#pragma GCC unroll 4
		for (size_t at = 0; at < RTE_DIM(fields); at++)
			route_columns_add(route, fields[at])[i] = route->common.fields[fields[at]];
	}
}

static inline uint64_t route_field_in_range(const struct route_columns *route, unsigned field,
                                            struct word_range range)
{
	if (route->columns[field] == NULL)
		return word_is_in_range(route->common.fields[field], range) ? UINT64_MAX : 0;
	return column_in_range(route->columns[field], route->count, range);
}

/* Those whose address, from its first word, may be reserved as route_look_up() has it. */
static inline uint64_t may_be_reserved(const uint32_t *first_words, size_t count,
                                       enum ip_family family)
{
	uint64_t found = 0;

	for (size_t first = 0; first < count; first += LANES) {
		const lanes_t octet = LANES_AT(first_words, first) >> 24;

		found |= lanes_signs((octet - 1) | ((family == IPV4 ? 223 : 0xfd) - octet) |
		                     (family == IPV4 ? (lanes_t)(octet == IN_LOOPBACKNET) : octet))
		         << first;
	}
	return found;
}

/* Looks the `packets` up, and gives their lanes of `found`. Other lanes get anything. */
static __rte_noinline __rte_unused void look_up_some(const struct route_columns *route,
                                                     const struct table *table, uint64_t packets,
                                                     uint32_t *found)
{
	const bool is_ipv4 = route->common.family == IPV4;
	const bool are_few = 2 * (size_t)__builtin_popcountll(packets) < route->count;
	struct ipv6_destinations to = route->to;
	column_t firsts, seconds, nexthops;
	void *bases[COLUMN_LENGTH];
	size_t count = are_few ? 0 : route->count;

	FOR_EACH_BIT(i, are_few ? packets : 0) {
		if (!is_ipv4) {
			seconds[count] = to.second[i];
			bases[count] = to.bases[i];
		}
		firsts[count++] = to.first[i];
	}
	if (are_few)
		to = (struct ipv6_destinations){firsts, seconds, bases, to.offset};
	if (is_ipv4)
		table_lookup_ipv4(table, to.first, are_few ? nexthops : found, count);
	else
		table_lookup_ipv6(table, to, are_few ? nexthops : found, count);
	count = 0;
	FOR_EACH_BIT(i, are_few ? packets : 0)
		found[i] = nexthops[count++];
}

/* Those of the packets whose destination may be in the table `local`. */
static inline uint64_t may_be_local(const struct fib *fib, const struct route_columns *route,
                                    uint64_t packets)
{
	const struct table *local;
	column_t words;

	if (route->common.family == IPV4)
		return own_sources_find(&fib->own_sources, route->to.first, route->count, packets);
	if (likely(atomic_load_explicit(&fib->local_ipv6_ranges, memory_order_relaxed) == 0)) {
		column_reverse_bytes(words,
		                     route->columns[ROUTE_DESTINATION + IP_ADDRESS_WORDS - 1],
		                     route->count);
		return own_sources_find(&fib->local_ipv6, words, route->count, packets);
	}
	local = fib_table(fib, IPV6, TABLE_ID_LOCAL);
	if (local == NULL)
		return packets;
	look_up_some(route, local, packets, words);
	return packets & ~column_equal(words, route->count, NEXTHOP_NONE);
}

/* One slice on its way down the rules. */
struct column_walk {
	const struct fib *fib;
	const struct route_columns *route;
	uint32_t *nexthops;
	uint64_t pending; /* they meet the next rule */

	/* The packets that have taken a goto, and the rules at which they go on. */
	size_t jump_count;
	uint64_t jumpers[COLUMN_LENGTH];
	uint32_t targets[COLUMN_LENGTH];
};

static inline void walk_decide(struct column_walk *walk, uint64_t packets, uint32_t nexthop)
{
	walk->pending &= ~packets;
	FOR_EACH_BIT(i, packets)
		walk->nexthops[i] = nexthop;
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
			passing &= route_field_in_range(walk->route, test->field, test->range);
	}
	if (unlikely(!is_known))
		walk_decide(walk, passing, NEXTHOP_SLOW);
	return walk->pending & (rule->is_inverted ? ~passing : passing);
}

static inline void walk_table(struct column_walk *walk, const struct route_rule *rule, uint32_t id,
                              uint64_t packets)
{
	const struct table *table = fib_table(walk->fib, walk->route->common.family, id);
	const size_t count = walk->route->count;
	column_t found;

	if (unlikely(table == NULL)) {
		walk_decide(walk, id != TABLE_ID_OF_VRF ? packets : 0, NEXTHOP_SLOW);
		return;
	}
	/* It has none of these packets, once it is known to be whole. */
	if (id == TABLE_ID_LOCAL)
		return;
	look_up_some(walk->route, table, packets, found);
	FOR_EACH_BIT(i, rule->suppress_length != SUPPRESSES_NOTHING
	                        ? packets
	                        : packets & column_in_range(found, count,
	                                                    (struct word_range){UINT32_MAX, 0,
	                                                                        NEXTHOP_THROW})) {
		if (!route_is_passed_over(walk->fib, rule, found[i]))
			continue;
		if (unlikely(walk->route->common.unknown & ROUTE_PASSING_BIT) &&
		    found[i] != NEXTHOP_NONE)
			found[i] = NEXTHOP_SLOW;
		else
			packets &= ~(UINT64_C(1) << i);
	}
	for (size_t first = 0; first < count; first += LANES)
		LANES_AT(walk->nexthops, first) ^=
			(LANES_AT(walk->nexthops, first) ^ LANES_AT(found, first)) &
			lanes_of_mask(packets, first);
	walk->pending &= ~packets;
}

static inline void walk_rule(struct column_walk *walk, const struct route_rule *rule,
                             uint64_t packets)
{
	const struct route_columns *route = walk->route;
	const uint32_t *vrf_tables = route->columns[ROUTE_VRF_TABLE];

	if (unlikely(rule->target != 0)) {
		walk->jumpers[walk->jump_count] = packets;
		walk->targets[walk->jump_count++] = rule->target;
		walk->pending &= ~packets;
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

static inline void walk_land_jumps(struct column_walk *walk, size_t rule)
{
	for (size_t at = walk->jump_count; at-- > 0;) {
		if (walk->targets[at] != rule)
			continue;
		walk->pending |= walk->jumpers[at];
		walk->jumpers[at] = walk->jumpers[--walk->jump_count];
		walk->targets[at] = walk->targets[walk->jump_count];
	}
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
	        may_be_reserved(route->columns[ROUTE_DESTINATION], route->count,
	                        route->common.family) |
	        (rules->has_vrfs ? 0 : ~route_field_in_range(route, ROUTE_VRF, no_vrf));
	walk.fib = fib;
	walk.route = route;
	walk.nexthops = nexthops;
	walk.pending = packets & ~left;
	walk.jump_count = 0;
	for (size_t at = 0; at < rules->count && (walk.pending | walk.jump_count) != 0; at++) {
		uint64_t matching = walk_match(&walk, &rules->rules[at]);

		if (matching != 0)
			walk_rule(&walk, &rules->rules[at], matching);
		walk_land_jumps(&walk, at + 1);
	}
	walk_decide(&walk, walk.pending, NEXTHOP_NONE);
	return left;
}
