/* How the elements in notifications and dumps come to be what workers look in. */
#include <endian.h>

#include "fwd/base/clock.h"
#include "fwd/policy/set_lookup.h"
#include "nft_rig.h"

enum {
	ADD = NFT_MSG_NEWSETELEM,
	REMOVE = NFT_MSG_DELSETELEM,
	END = NFT_SET_ELEM_INTERVAL_END,
};

static struct nft_set *set;
static struct set_reading reading;

TestSuite(elements, .init = nft_rig_start, .fini = nft_rig_stop);

static void use_set(void)
{
	set = item_named(ITEM_SET, "s");
	create_chain("forward", 2, NF_INET_FORWARD);
	rule_message(NFT_MSG_NEWRULE, "forward", 3);
	lookup_expression("s", false);
	verdict_expression(NF_DROP, NULL);
	create();
	commit();
	install();
}

static void create_set(uint32_t flags)
{
	create_table();
	set_message("s", 1, flags, 4);
	create();
	use_set();
}

static void put_key(uint32_t key, uint32_t flags)
{
	element();
	put_value(NFTA_SET_ELEM_KEY, &(uint32_t){htobe32(key)}, 4);
	put_u32(NFTA_SET_ELEM_FLAGS, flags);
}

static void change(unsigned type, uint32_t key, uint32_t flags)
{
	elements_message(type, "s");
	put_key(key, flags);
	announce();
}

static bool holds_at(uint32_t first, uint32_t second, uint64_t now)
{
	column_t columns[2] = {{first}, {second}};
	const uint32_t *keys[] = {columns[0], columns[1]};

	cr_assert_not_null(state.fib->firewall->sets[0]);
	return set_lookup(state.fib->firewall->sets[0], &(struct set_query){keys, NULL, 1, now}, 1);
}

static bool holds(uint32_t key)
{
	return holds_at(key, 0, clock_now());
}

static void assert_unread(void)
{
	cr_assert_eq(set->state, ELEMENTS_UNREAD);
	cr_assert_null(state.fib->firewall->sets[0]);
}

Test(elements, show_together_at_the_end_of_their_transaction_and_recompile_nothing)
{
	const struct program *program;

	create_set(0);
	program = state.fib->firewall->programs[IPV4];
	change(ADD, 1, 0);
	commit();
	change(REMOVE, 1, 0);
	change(ADD, 2, 0);
	cr_assert(holds(1) && !holds(2));
	cr_assert_eq(gap_of(IPV4), GAP_NONE);
	commit();
	cr_assert(!holds(1) && holds(2));
	cr_assert_eq(state.fib->firewall->programs[IPV4], program);
	cr_assert_not(state.is_outdated);
}

Test(elements, stay_when_the_set_is_declared_again_or_rules_change)
{
	create_set(0);
	change(ADD, 1, 0);
	set_message("s", 1, 0, 4);
	announce();
	commit();
	cr_assert_not(state.is_outdated);
	create_chain("other", 4, NO_HOOK);
	commit();
	install();
	cr_assert(holds(1));
}

Test(elements, boundaries_pair_up_in_any_order)
{
	create_set(NFT_SET_INTERVAL);
	change(ADD, 30, END);
	change(ADD, 20, 0);
	change(ADD, 10, 0);
	change(ADD, 20, END);
	change(ADD, 0, END);
	commit();
	change(ADD, 100, 0);
	commit();
	cr_assert(!holds(0) && !holds(9) && holds(10) && holds(29) && !holds(30) && !holds(99));
	cr_assert(holds(100) && holds(UINT32_MAX));
	change(REMOVE, 100, 0);
	change(REMOVE, 20, END);
	change(REMOVE, 10, 0);
	change(ADD, 0, 0);
	change(ADD, 5, END);
	commit();
	cr_assert(holds(0) && !holds(5) && !holds(19) && holds(20) && !holds(UINT32_MAX));
}

Test(elements, a_start_without_an_end_reaches_the_next_start)
{
	create_set(NFT_SET_INTERVAL);
	change(ADD, 10, 0);
	change(ADD, 20, 0);
	change(ADD, 30, END);
	commit();
	cr_assert(holds(19) && holds(29) && !holds(30));
	change(REMOVE, 20, 0);
	change(REMOVE, 30, END);
	commit();
	assert_unread();
}

static void create_two_intervals(void)
{
	create_set(NFT_SET_INTERVAL);
	for (uint32_t start = 10; start <= 30; start += 20) {
		change(ADD, start, 0);
		change(ADD, start + 10, END);
	}
	commit();
}

Test(elements, a_lone_boundary_amid_others_has_the_set_read_again)
{
	create_two_intervals();
	change(ADD, 25, 0);
	commit();
	assert_unread();
}

Test(elements, so_does_the_removal_of_two_that_were_no_pair)
{
	create_two_intervals();
	change(REMOVE, 10, 0);
	change(REMOVE, 40, END);
	commit();
	assert_unread();
}

Test(elements, a_concatenation_has_an_interval_in_each_field)
{
	create_table();
	set_message("s", 1, NFT_SET_INTERVAL | NFT_SET_CONCAT, 8);
	open_nest(NFTA_SET_DESC);
	open_nest(NFTA_SET_DESC_CONCAT);
	for (unsigned bytes = 4; bytes >= 2; bytes -= 2) {
		open_nest(NFTA_LIST_ELEM);
		put_u32(NFTA_SET_FIELD_LEN, bytes);
		close_nest();
	}
	create();
	use_set();
	elements_message(ADD, "s");
	element();
	put_value(NFTA_SET_ELEM_KEY, (uint32_t[]){htobe32(10), htobe16(80)}, 8);
	put_value(NFTA_SET_ELEM_KEY_END, (uint32_t[]){htobe32(20), htobe16(90)}, 8);
	announce();
	commit();
	cr_assert(holds_at(15, 90 << 16, 0) && !holds_at(15, 91 << 16, 0) &&
	          !holds_at(21, 85 << 16, 0));
}

Test(elements, a_catch_all_matches_the_rest)
{
	create_set(NFT_SET_INTERVAL);
	elements_message(ADD, "s");
	element();
	put_u32(NFTA_SET_ELEM_FLAGS, NFT_SET_ELEM_CATCHALL);
	announce();
	commit();
	cr_assert(holds(7));
}

Test(elements, expire_by_what_is_left_of_their_timeout)
{
	uint64_t before = clock_now(), minute = 60 * NANOSECONDS_PER_SECOND;

	create_set(NFT_SET_TIMEOUT);
	elements_message(ADD, "s");
	put_key(1, 0);
	put_u64(NFTA_SET_ELEM_TIMEOUT, 600000);
	put_u64(NFTA_SET_ELEM_EXPIRATION, 60000);
	put_key(2, 0);
	announce();
	commit();
	cr_assert(holds_at(1, 0, before + minute - 1));
	cr_assert(!holds_at(1, 0, clock_now() + minute) &&
	          holds_at(2, 0, clock_now() + 100 * minute));
}

Test(elements, one_with_an_expression_takes_its_set_off_the_fast_path_until_some_are_removed)
{
	create_set(0);
	elements_message(ADD, "s");
	put_key(1, 0);
	open_nest(NFTA_SET_ELEM_EXPR);
	announce();
	cr_assert_null(state.fib->firewall->sets[0]);
	cr_assert_not_null(set->refusal);
	change(REMOVE, 1, 0);
	assert_unread();
}

Test(elements, beyond_the_limit_they_take_their_set_off_the_fast_path)
{
	create_set(0);
	state.catalog.elements = ELEMENTS_MAX - 1;
	change(ADD, 1, 0);
	cr_assert_eq(set->state, ELEMENTS_KNOWN);
	change(ADD, 2, 0);
	cr_assert_eq(set->state, ELEMENTS_REFUSED);
	cr_assert_null(state.fib->firewall->sets[0]);
}

Test(elements, a_dynamic_set_is_slow_only_while_a_rule_writes_to_it)
{
	create_set(NFT_SET_EVAL);
	cr_assert_null(firewall_entry_find(state.report, "inet", "t", 3)->slow);
	create_chain("unused", 4, NO_HOOK);
	rule_message(NFT_MSG_NEWRULE, "unused", 5);
	expression("dynset");
	mnl_attr_put_strz(message, NFTA_DYNSET_SET_NAME, "s");
	create();
	cr_assert_null(state.fib->firewall->sets[0]);
	commit();
	install();
	cr_assert_not_null(
		strstr(firewall_entry_find(state.report, "inet", "t", 3)->slow, "write"));
}

Test(elements, are_all_forgotten_when_notifications_are_lost)
{
	create_set(0);
	nft_state_lose_step(&state);
	set_message("s", 1, 0, 4);
	announce();
	commit();
	install();
	assert_unread();
}

/* Each key is a part of the dump. They end with a zero. Returns whether the set is now known. */
static bool pass(const uint32_t *keys)
{
	if (set->state != ELEMENTS_READING)
		elements_begin_reading(&state.catalog, set, &reading);
	for (; *keys != 0; keys++) {
		elements_message(ADD, "s");
		put_key(*keys, set->shape.has_intervals && *keys % 2 == 0 ? END : 0);
		elements_take(&state.catalog, set, finish(), ELEMENT_DUMPED, clock_now());
	}
	elements_end_pass(&state.catalog, set, clock_now());
	commit();
	return set->state == ELEMENTS_KNOWN;
}

#define PASS(...) pass((const uint32_t[]){__VA_ARGS__, 0})

Test(elements, one_pass_is_enough_if_nothing_disturbs_it)
{
	create_set(0);
	cr_assert(PASS(1, 2, 3));
	cr_assert(holds(3));
}

Test(elements, a_set_with_timeouts_is_read_until_a_pass_finds_nothing_new)
{
	create_set(NFT_SET_TIMEOUT);
	cr_assert_not(PASS(1, 3));
	cr_assert_not(PASS(1, 2, 3));
	cr_assert_null(state.fib->firewall->sets[0]);
	cr_assert(PASS(2, 3));
	cr_assert(holds(1) && holds(2) && holds(3));
}

Test(elements, so_is_one_whose_dump_repeats_a_key)
{
	create_set(0);
	cr_assert_not(PASS(1, 2, 1));
}

Test(elements, changes_during_the_passes_do_not_keep_them_going)
{
	create_set(0);
	elements_begin_reading(&state.catalog, set, &reading);
	change(ADD, 4, 0);
	cr_assert_not(PASS(1, 2, 4));
	change(REMOVE, 1, 0);
	change(ADD, 5, 0);
	cr_assert(PASS(2, 4, 5));
	cr_assert(!holds(1) && holds(2) && holds(4) && holds(5));
}

Test(elements, a_change_during_a_dump_of_intervals_has_it_start_over)
{
	create_set(NFT_SET_INTERVAL);
	elements_begin_reading(&state.catalog, set, &reading);
	change(REMOVE, 11, 0);
	cr_assert_not(PASS(11, 20, 31, 40));
	cr_assert(PASS(40, 31));
	cr_assert(!holds(11) && holds(31) && !holds(40));
}
