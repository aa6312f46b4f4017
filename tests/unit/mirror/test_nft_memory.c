/* Whichever allocation of the nftables mirror fails, workers never see a part of a ruleset. */
#include <endian.h>
#include <errno.h>
#include <string.h>

#include "fwd/policy/program.h"
#include "fwd/policy/set_lookup.h"
#include "nft_rig.h"
#include "support/failing_memory.h"

/* NOLINTBEGIN(bugprone-reserved-identifier): the linker's names. */
__typeof__(reallocarray) __real_reallocarray, __wrap_reallocarray;
__typeof__(strdup) __real_strdup, __wrap_strdup;

void *__wrap_reallocarray(void *old, size_t count, size_t size)
{
	return is_refused() ? NULL : __real_reallocarray(old, count, size);
}

char *__wrap_strdup(const char *text)
{
	return is_refused() ? NULL : __real_strdup(text);
}
/* NOLINTEND(bugprone-reserved-identifier) */

enum {
	KEYS = 100
};

static void add_keys(uint32_t first, uint32_t count)
{
	elements_message(NFT_MSG_NEWSETELEM, "s");
	for (uint32_t key = first; key < first + count; key++) {
		element();
		put_value(NFTA_SET_ELEM_KEY, &(uint32_t){htobe32(key * 2)}, 4);
	}
	announce();
}

static bool holds(uint32_t key)
{
	column_t column = {key * 2};
	const uint32_t *keys[] = {column};

	return set_lookup(state.fib->firewall->sets[0], &(struct set_query){keys, NULL, 1, 0}, 1);
}

/* `send` is announce() or keep(). */
static void describe_ruleset(void (*send)(void))
{
	table_message(NFT_MSG_NEWTABLE, 1, 0);
	send();
	set_message("s", 1, 0, 4);
	send();
	chain_message(NFT_MSG_NEWCHAIN, "forward", 2);
	put_hook(NF_INET_FORWARD, "filter", NULL);
	send();
	chain_message(NFT_MSG_NEWCHAIN, "stop", 3);
	send();
	rule_message(NFT_MSG_NEWRULE, "forward", 4);
	lookup_expression("s", false);
	verdict_expression(NFT_JUMP, "stop");
	send();
	rule_message(NFT_MSG_NEWRULE, "stop", 5);
	limit_expression(10);
	counter_expression(0);
	verdict_expression(NF_DROP, NULL);
	send();
}

static size_t steps_shown(void)
{
	return state.fib->firewall->programs[IPV4]->steps.count +
	       state.fib->firewall->programs[IPV6]->steps.count;
}

/* Returns how many steps workers get, or 0 if they punt all. `countdown` tells if one failed. */
static size_t load_with_failure_at(unsigned allocation)
{
	struct draft_source source = kept_source();
	int result;

	describe_ruleset(keep);
	/* This gives its list room. Without any it leaks on purpose, which LeakSanitizer reports.
	 */
	reclaim_defer(&state.reclaim, NULL, NULL, NULL);
	countdown = allocation;
	describe_ruleset(announce);
	add_keys(0, KEYS);
	commit();
	result = nft_state_install(&state, &source);
	nft_state_acknowledge(&state, state.findings_serial);
	nft_state_publish(&state);
	cr_assert(result == 0 || result == -ENOMEM);
	if (gap_of(IPV4) == GAP_ALL && gap_of(IPV6) == GAP_ALL)
		return 0;
	cr_assert_eq(result, 0);
	for (uint32_t key = 0; state.fib->firewall->sets[0] != NULL && key <= KEYS; key++)
		cr_assert_eq(holds(key), key < KEYS, "allocation %u", allocation);
	return steps_shown();
}

Test(memory, a_ruleset_is_whole_or_punted_and_returns_with_the_memory)
{
	unsigned refusals = 0;
	bool has_failed = true;
	size_t whole;

	nft_rig_start();
	whole = load_with_failure_at(0);
	cr_assert_gt(whole, 0);
	nft_rig_stop();
	for (unsigned allocation = 1; has_failed; allocation++) {
		size_t steps;

		state = (struct nft_state){0};
		nft_rig_start();
		steps = load_with_failure_at(allocation);
		has_failed = countdown == 0;
		countdown = 0;
		cr_assert(steps == 0 || steps == whole, "allocation %u", allocation);
		refusals += steps == 0;
		install();
		cr_assert(gap_of(IPV4) == GAP_NONE && steps_shown() == whole);
		nft_rig_stop();
	}
	cr_assert_gt(refusals, 20);
}

Test(memory, sets_hold_all_elements_up_to_the_limit_and_are_punted_beyond_it, .init = nft_rig_start,
     .fini = nft_rig_stop)
{
	const struct nft_set *set;

	describe_ruleset(create);
	for (uint32_t first = 0; first < ELEMENTS_MAX; first += 1024)
		add_keys(first, 1024);
	commit();
	install();
	set = item_named(ITEM_SET, "s");
	cr_assert(holds(0) && holds(ELEMENTS_MAX - 1) && !holds(ELEMENTS_MAX));
	add_keys(ELEMENTS_MAX, 1);
	cr_assert_null(state.fib->firewall->sets[0]);
	cr_assert_str_eq(set->refusal, "the sets have more than 4,194,304 elements");
	cr_assert(gap_of(IPV4) == GAP_NONE && state.catalog.elements == 0);
}
