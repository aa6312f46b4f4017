#include <pthread.h>

#include <criterion/criterion.h>

#include "flows/tuples.h"
#include "fwd/table/flow_table.h"
#include "support/random.h"

static struct reclaim reclaim;
static struct flow_table *table;

static void open_table(enum ip_family family, uint32_t limit)
{
	cr_assert_eq(reclaim_init(&reclaim, 1), 0);
	table = flow_table_create(family, limit, &reclaim);
	cr_assert_not_null(table);
}

static void close_table(void)
{
	reclaim_wait(&reclaim);
	flow_table_destroy(table);
	reclaim_destroy(&reclaim);
}

static uint32_t add(uint32_t number)
{
	return flow_table_add(table, masqueraded(table->family, IPPROTO_UDP, number).of);
}

/* The entry that both directions lead to, or NO_ENTRY if neither does; else UINT32_MAX. */
static uint32_t find(uint32_t number)
{
	const struct tuple_pair pair = masqueraded(table->family, IPPROTO_UDP, number);
	const uint32_t original = flow_table_find(table, &pair.of[FLOW_ORIGINAL]),
		       reply = flow_table_find(table, &pair.of[FLOW_REPLY]);

	return reply == original + (original != 0) ? original / FLOW_DIRECTIONS : UINT32_MAX;
}

static void churn(unsigned keys)
{
	struct random random = random_seeded(keys);
	uint32_t *entries = calloc(keys, sizeof(*entries));

	for (unsigned step = 0; step < 20 * keys; step++) {
		const uint32_t number = random_below(&random, keys);

		RTE_VERIFY(find(number) == entries[number]);
		if (entries[number] != NO_ENTRY)
			flow_table_remove(table, entries[number]);
		entries[number] = entries[number] != NO_ENTRY ? NO_ENTRY : add(number);
		reclaim_poll(&reclaim);
	}
	for (uint32_t number = 0; number < keys; number++) {
		RTE_VERIFY(find(number) == entries[number]);
		if (entries[number] != NO_ENTRY)
			flow_table_remove(table, entries[number]);
	}
	cr_assert_eq(table->count, 0);
	free(entries);
}

Test(flow_table, finds_what_was_added_and_not_removed_while_it_grows)
{
	for (int family = 0; family < IP_FAMILIES; family++) {
		open_table(family, 100000);
		churn(20000);
		cr_assert_lt(table->carved, 20000, "numbers are used again");
		close_table();
	}
}

Test(flow_table, is_right_even_if_all_flows_collide)
{
	struct tuple_pair pair = masqueraded(IPV4, IPPROTO_UDP, 0);
	uint32_t entries[300];

	/* With this secret the ports are multiplied by zero. */
	open_table(IPV4, 1000);
	table->secret[3] = -IPPROTO_UDP;
	for (unsigned i = 0; i < RTE_DIM(entries); i++)
		entries[i] = add(i);
	cr_assert_gt(
		table->index->passed[flow_index_home(
			table->index,
			flow_key_hash(table->secret,
	                              (uint32_t[]){0xc6120107, 0xc6138001, 443, IPPROTO_UDP}, 4))],
		200);
	for (unsigned i = 0; i < RTE_DIM(entries); i++) {
		cr_assert_eq(find(i), entries[i]);
		flow_table_remove(table, entries[i]);
		cr_assert_eq(find(i), NO_ENTRY);
	}
	pair.of[FLOW_ORIGINAL].protocol = IPPROTO_TCP;
	add(0);
	cr_assert_eq(flow_table_find(table, &pair.of[FLOW_ORIGINAL]), 0);
	close_table();
}

Test(flow_table, spreads_tuples_that_differ_only_in_a_port_and_takes_under_200_bytes_for_each)
{
	for (int family = 0; family < IP_FAMILIES; family++) {
		size_t displaced = 0;

		open_table(family, 1000000);
		for (uint32_t number = 0; number < 250000; number++)
			add(number);
		for (uint32_t bucket = 0; bucket <= table->index->bucket_mask; bucket++)
			displaced += table->index->passed[bucket];
		cr_assert_lt(displaced, 2 * table->count / 50);
		cr_assert_leq(flow_table_bytes(table), 200 * table->count);
		close_table();
	}
}

Test(flow_table, refuses_more_than_its_limit_and_keeps_a_number_from_reuse_while_it_may_be_read)
{
	uint32_t first;

	open_table(IPV4, 2);
	first = add(0);
	add(1);
	cr_assert_eq(add(2), NO_ENTRY);
	rte_rcu_qsbr_thread_online(reclaim.readers, 0);
	flow_table_remove(table, first);
	reclaim_poll(&reclaim);
	cr_assert(reclaim_poll(&reclaim));
	cr_assert_neq(add(2), first);
	rte_rcu_qsbr_thread_offline(reclaim.readers, 0);
	close_table();
}

static atomic_bool is_done;

/* Returns how often it has missed one of the first hundred, which stay. */
static void *keep_finding(void *misses)
{
	rte_rcu_qsbr_thread_online(reclaim.readers, 0);
	for (uint32_t round = 0; !is_done; round++) {
		*(size_t *)misses += find(round % 100) != round % 100 + 1;
		rte_rcu_qsbr_quiescent(reclaim.readers, 0);
	}
	rte_rcu_qsbr_thread_offline(reclaim.readers, 0);
	return NULL;
}

Test(flow_table, a_reader_misses_nothing_while_others_come_and_go)
{
	pthread_t reader;
	size_t misses = 0;

	open_table(IPV4, 1000000);
	for (uint32_t number = 0; number < 100; number++)
		add(number);
	cr_assert_eq(pthread_create(&reader, NULL, keep_finding, &misses), 0);
	for (uint32_t number = 100; number < 300000; number++) {
		const uint32_t entry = add(number);

		if (number % 3 == 0)
			flow_table_remove(table, entry);
		reclaim_poll(&reclaim);
	}
	is_done = true;
	pthread_join(reader, NULL);
	cr_assert_eq(misses, 0);
	close_table();
}
