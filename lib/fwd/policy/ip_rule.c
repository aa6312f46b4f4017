#include "fwd/policy/ip_rule.h"

#include <errno.h>
#include <stdlib.h>

#include "fwd/policy/route_rules.h"

enum {
	/* Both addresses, both ports, and one test for each other selector. */
	RULE_TESTS_MAX = 2 * IP_ADDRESS_WORDS + 2 + 8,
};

static void add_test(struct route_test **end, enum route_field field, struct word_range range)
{
	if (range.mask != 0)
		*(*end)++ = (struct route_test){field, NOT_SHARED, range};
}

static void add_bits(struct route_test **end, enum route_field field, uint32_t value, uint32_t mask)
{
	add_test(end, field, (struct word_range){mask, value & mask, 0});
}

/* For a selector that is not given if it is 0. */
static void add_number(struct route_test **end, enum route_field field, uint32_t value)
{
	add_bits(end, field, value, value != 0 ? UINT32_MAX : 0);
}

static void add_prefix(struct route_test **end, enum route_field first,
                       const struct ip_prefix *prefix)
{
	for (unsigned word = 0; word * 32 < prefix->length; word++)
		add_bits(end, first + word,
		         __builtin_bswap32(
				 read_word(prefix->address.bytes + sizeof(uint32_t) * word)),
		         UINT32_MAX << (32 - RTE_MIN(prefix->length - word * 32, 32u)));
}

static void add_port(struct route_test **end, struct port_selector port, unsigned shift)
{
	add_test(end, ROUTE_PORTS,
	         (struct word_range){(uint32_t)port.mask << shift, (uint32_t)port.low << shift,
	                             (uint32_t)(port.high - port.low) << shift});
}

/* Those that are the same for a whole slice come first, as they cost least. */
static void add_tests(struct route_test **end, const struct ip_rule *rule, enum ip_family family)
{
	const unsigned tos_shift = route_tos_shift(family);

	if (rule->never_matches) {
		add_number(end, ROUTE_VRF, UINT32_MAX);
		return;
	}
	if (rule->is_l3mdev)
		add_test(end, ROUTE_VRF, (struct word_range){UINT32_MAX, 1, UINT32_MAX - 1});
	add_number(end, rule->iif_is_vrf ? ROUTE_VRF : ROUTE_IIF, rule->iif);
	add_number(end, ROUTE_OIF, rule->oif);
	add_bits(end, ROUTE_MARK, rule->mark, rule->mark_mask);
	add_prefix(end, ROUTE_SOURCE, &rule->from);
	add_prefix(end, ROUTE_DESTINATION, &rule->to);
	add_bits(end, ROUTE_FIRST_WORD, rule->tos << tos_shift, rule->tos_mask << tos_shift);
	add_bits(end, ROUTE_FIRST_WORD, rule->flow_label, rule->flow_label_mask);
	add_number(end, ROUTE_PROTOCOL, rule->protocol);
	add_port(end, rule->source_port, 16);
	add_port(end, rule->destination_port, 0);
}

static uint32_t goto_target(const struct ip_rule *rules, size_t count, size_t from)
{
	size_t at = from + 1;

	while (at < count && rules[at].priority < rules[from].target)
		at++;
	return at;
}

static bool is_plain_lookup(const struct route_rule *rule, uint32_t table)
{
	return rule->tests == rule->tests_end && !rule->is_inverted && rule->table == table &&
	       rule->suppress_length == SUPPRESSES_NOTHING;
}

/* Transit comes in by a real interface, and names none to leave by. */
static bool may_match_transit(const struct ip_rule *rule)
{
	return rule->is_inverted || !(rule->never_matches || rule->is_l3mdev || rule->iif_is_vrf ||
	                              rule->oif != 0 || rule->iif == LOOPBACK_IFINDEX);
}

/* Whether the rules that transit outside VRFs can meet are more than `local` and then `main`. */
static bool concern_transit(const struct route_rules *compiled, const struct ip_rule *rules)
{
	static const uint32_t stock[] = {TABLE_ID_LOCAL, TABLE_ID_MAIN};
	size_t seen = 0;

	for (size_t at = 0; at < compiled->count; at++) {
		if (!may_match_transit(&rules[at]))
			continue;
		if (seen == RTE_DIM(stock) || !is_plain_lookup(&compiled->rules[at], stock[seen++]))
			return true;
	}
	return seen != RTE_DIM(stock);
}

static struct route_rule compile_action(const struct ip_rule *rules, size_t count, size_t at)
{
	static const uint16_t verdicts[] = {
		[IP_RULE_BLACKHOLE] = NEXTHOP_BLACKHOLE,
		[IP_RULE_REJECT] = NEXTHOP_REJECT,
		[IP_RULE_UNKNOWN] = NEXTHOP_SLOW,
	};
	const struct ip_rule *rule = &rules[at];

	return (struct route_rule){
		.is_inverted = rule->is_inverted,
		.verdict = verdicts[rule->action],
		.suppress_length = rule->suppresses ? rule->suppress_length : SUPPRESSES_NOTHING,
		.table = rule->action == IP_RULE_LOOKUP && !rule->is_l3mdev ? rule->table
	                                                                    : TABLE_ID_OF_VRF,
		.target = rule->action == IP_RULE_GOTO ? goto_target(rules, count, at) : 0,
		.priority = rule->priority,
	};
}

static bool tests_are_equal(const struct route_test *a, const struct route_test *b)
{
	return a->field == b->field && memcmp(&a->range, &b->range, sizeof(a->range)) == 0;
}

static bool are_alternatives(const struct route_rule *a, const struct route_rule *b)
{
	const ptrdiff_t last = a->tests_end - a->tests - 1;

	if (last < 0 || b->tests_end - b->tests - 1 != last || a->is_inverted || b->is_inverted ||
	    a->verdict != b->verdict || a->table != b->table || a->target != b->target ||
	    a->suppress_length != b->suppress_length)
		return false;
	for (ptrdiff_t at = 0; at < last; at++) {
		if (!tests_are_equal(&a->tests[at], &b->tests[at]))
			return false;
	}
	return a->tests[last].field == b->tests[last].field && a->tests[last].range.span == 0 &&
	       b->tests[last].range.span == 0;
}

static void count_alternatives(struct route_rules *list)
{
	for (size_t at = list->count; at-- > 1;) {
		if (are_alternatives(&list->rules[at - 1], &list->rules[at]))
			list->rules[at - 1].alternatives = list->rules[at].alternatives + 1;
	}
}

/* Numbers the tests that come again within a few rules. */
static void share_tests(struct route_test *tests, size_t count)
{
	const size_t reach = 2L * RULE_TESTS_MAX;
	unsigned numbers = NOT_SHARED + 1;

	for (size_t at = 0; at < count; at++) {
		struct route_test *test = &tests[at];

		for (struct route_test *earlier = test - RTE_MIN(at, reach); earlier < test;
		     earlier++) {
			if (!tests_are_equal(earlier, test))
				continue;
			if (earlier->shared == NOT_SHARED && numbers < SHARED_TESTS_MAX)
				earlier->shared = numbers++;
			test->shared = earlier->shared;
		}
	}
}

int route_rules_compile(const struct ip_rule *rules, size_t count, enum ip_family family,
                        struct route_rules **compiled)
{
	struct route_rules *list =
		calloc(1, sizeof(*list) + count * (sizeof(struct route_rule) +
	                                           sizeof(struct route_test[RULE_TESTS_MAX])));
	struct route_test *tests, *end;

	*compiled = NULL;
	if (list == NULL)
		return -ENOMEM;
	list->count = count;
	tests = end = (struct route_test *)&list->rules[count];
	for (size_t at = 0; at < count; at++) {
		struct route_rule *rule = &list->rules[at];
		uint32_t fields = 0;

		*rule = compile_action(rules, count, at);
		rule->tests = end;
		add_tests(&end, &rules[at], family);
		rule->tests_end = end;
		for (const struct route_test *test = rule->tests; test < end; test++)
			fields |= 1u << test->field;
		list->fields |= fields;
		list->match_vrf_as_iif |= rules[at].iif_is_vrf;
		list->has_vrfs |= rules[at].is_l3mdev;
		list->read_transport |=
			fields & ROUTE_TRANSPORT_BITS && rules[at].iif != LOOPBACK_IFINDEX;
	}
	count_alternatives(list);
	share_tests(tests, end - tests);
	list->concern_transit = concern_transit(list, rules);
	if (count == 2 && !list->concern_transit)
		free(list);
	else
		*compiled = list;
	return 0;
}
