/* Which of Linux's entries get flows, and when those are open. */
#include <criterion/criterion.h>

#include "flows/mirror_rig.h"

TestSuite(entries, .init = open_mirror, .fini = close_mirror);

Test(entries, one_way_udp_is_open_at_once_and_its_reply_when_linux_has_seen_one)
{
	struct conntrack_entry entry = entry_of(IPPROTO_UDP);

	entry.status &= ~IPS_SEEN_REPLY;
	entry.is_new = true;
	tell(entry, SOURCE_EVENT);
	cr_assert(is_open(FLOW_ORIGINAL) && !is_open(FLOW_REPLY) && mirror.requests.count == 0);
	cr_assert(table->entries[1].uplink == UPLINK && steered == 1);
	flow(FLOW_ORIGINAL)->gate = GATE_DIVERTED;
	tell(entry_of(IPPROTO_UDP), SOURCE_EVENT);
	cr_assert(flow(FLOW_ORIGINAL)->gate == GATE_FRESH && is_open(FLOW_REPLY));
}

Test(entries, tcp_opens_only_once_linux_is_liberal_and_shuts_at_the_first_fin)
{
	struct conntrack_entry entry = entry_of(IPPROTO_TCP);

	entry.tcp_state = TCP_CONNTRACK_SYN_RECV;
	tell(entry, SOURCE_EVENT);
	cr_assert_eq(table->count, 0);
	tell(entry_of(IPPROTO_TCP), SOURCE_EVENT);
	cr_assert(!is_open(FLOW_ORIGINAL) && only_request().sets_liberal);
	echo(entry_of(IPPROTO_TCP));
	cr_assert(is_open(FLOW_ORIGINAL) && is_open(FLOW_REPLY));
	entry.tcp_state = TCP_CONNTRACK_FIN_WAIT;
	tell(entry, SOURCE_EVENT);
	cr_assert(table->count == 1 && !is_open(FLOW_ORIGINAL) && !is_open(FLOW_REPLY));
	entry.tcp_state = TCP_CONNTRACK_TIME_WAIT;
	tell(entry, SOURCE_EVENT);
	cr_assert(table->count == 0 && steered == 0 && mirror.unannounced == 0);
}

Test(entries, tcp_keeps_its_window_check_until_a_worker_has_seen_it)
{
	static struct recent_tuples recent;
	struct conntrack_entry entry = entry_of(IPPROTO_TCP);

	mirror.recent_tuples = &recent;
	tell(entry, SOURCE_EVENT);
	cr_assert_not(only_request().sets_liberal);
	entry.sender = REQUESTER;
	tell(entry, SOURCE_EVENT);
	cr_assert(!is_open(FLOW_ORIGINAL) && !asks_after(3) && mirror.requests.count == 0);
	flow(FLOW_REPLY)->used_at = mirror.now;
	cr_assert(asks_after(3));
	tell(entry, SOURCE_ANSWER);
	cr_assert(mirror.requests.items[mirror.requests.count - 1].what.sets_liberal);

	entry = entry_of(IPPROTO_TCP);
	entry.id++;
	recent_tuples_note(&recent, &entry.tuples[FLOW_REPLY]);
	tell(entry, SOURCE_EVENT);
	cr_assert(only_request().sets_liberal);
}

Test(entries, the_routers_own_connections_are_left_alone)
{
	for (int direction = 0; direction < FLOW_DIRECTIONS; direction++) {
		struct conntrack_entry entry = entry_of(IPPROTO_TCP);

		entry.tuples[direction].source = outside_address(IPV4);
		tell(entry, SOURCE_EVENT);
		cr_assert(table->count == 0 && mirror.requests.count == 0);
	}
}

Test(entries, one_is_left_alone_if_its_tuples_differ_where_its_status_has_no_nat)
{
	static const unsigned kinds[] = {0, IPS_SRC_NAT, IPS_DST_NAT, IPS_NAT_MASK};

	for (unsigned at = 0; at < 2 * RTE_DIM(kinds) * RTE_DIM(kinds); at++) {
		const struct tuple_pair pair =
			connection(IPV4, at < 16 ? IPPROTO_UDP : IPPROTO_ICMP, at, kinds[at % 4]);
		const unsigned status = kinds[at / 4 % 4];
		struct conntrack_entry entry = {
			{pair.of[0], pair.of[1]}, at, IPS_CONFIRMED | status};

		tell(entry, SOURCE_EVENT);
		cr_assert_eq(table->count, (pair.nat & ~status) == 0, "case %u", at);
		entry.is_destroyed = true;
		tell(entry, SOURCE_EVENT);
		reclaim_wait(&reclaim);
	}
}

Test(entries, a_helper_or_a_timeout_policy_keeps_a_flow_in_linux)
{
	struct conntrack_entry entry = entry_of(IPPROTO_TCP);

	entry.is_helped = true;
	tell(entry, SOURCE_EVENT);
	cr_assert_not(only_request().sets_liberal);
	echo(entry);
	cr_assert_not(is_open(FLOW_ORIGINAL));
	entry = entry_of(IPPROTO_UDP);
	entry.is_new = true;
	entry.timeout = 7;
	tell(entry, SOURCE_EVENT);
	cr_assert(table->count == 2 && !is_open(FLOW_ORIGINAL));
}

Test(entries, under_timeout_policies_udp_with_a_reply_opens_once_its_stream_has_the_usual_timeout)
{
	mirror.timed = 1 << IPV4;
	for (int has_policy = 0; has_policy < 2; has_policy++) {
		struct conntrack_entry entry = entry_of(IPPROTO_UDP);

		entry.status &= ~IPS_SEEN_REPLY;
		entry.is_new = true;
		tell(entry, SOURCE_EVENT);
		cr_assert(is_open(FLOW_ORIGINAL));
		entry = entry_of(IPPROTO_UDP);
		tell(entry, SOURCE_EVENT);
		mirror.now += 3 * SECOND;
		flow(FLOW_ORIGINAL)->used_at = mirror.now;
		tell(entry, SOURCE_ANSWER);
		cr_assert(!is_open(FLOW_ORIGINAL) && mirror.requests.count == 0);
		entry.status |= IPS_ASSURED;
		entry.timeout = has_policy ? 3600 : 120;
		tell(entry, SOURCE_EVENT);
		cr_assert_eq(is_open(FLOW_ORIGINAL), !has_policy);
	}
}

Test(entries, under_timeout_policies_tcp_opens_only_if_it_began_with_the_usual_timeout)
{
	struct conntrack_entry entry = entry_of(IPPROTO_TCP);

	mirror.timed = 1 << IPV4;
	tell(entry, SOURCE_DUMP);
	echo(entry);
	cr_assert_not(is_open(FLOW_ORIGINAL));
	entry.id++;
	entry.timeout = 300; /* as for unacknowledged data */
	tell(entry, SOURCE_EVENT);
	echo(entry);
	cr_assert_not(is_open(FLOW_ORIGINAL));
	offload(IPPROTO_TCP);
	cr_assert(is_open(FLOW_ORIGINAL));
}

Test(entries, a_new_entry_displaces_one_with_its_tuple_and_outlives_that_ones_late_end)
{
	struct conntrack_entry old = offload(IPPROTO_UDP), new = old;

	new.id++;
	new.is_new = true;
	new.tuples[FLOW_REPLY].destination_port++;
	tell(new, SOURCE_EVENT);
	cr_assert_eq(flow_table_find(table, &old.tuples[FLOW_REPLY]), 0);
	tell(old, SOURCE_DUMP);
	old.is_destroyed = true;
	tell(old, SOURCE_EVENT);
	cr_assert(table->count == 1 && flow_table_find(table, &new.tuples[FLOW_REPLY]) != 0 &&
	          is_open(FLOW_REPLY));
}

Test(entries, those_that_exist_while_a_rule_mutes_them_never_open_again)
{
	const struct conntrack_entry earlier = offload(IPPROTO_UDP);

	entries_mute(&mirror, 1 << IPV4);
	cr_assert_not(is_open(FLOW_ORIGINAL));
	offload(IPPROTO_TCP);
	cr_assert_not(is_open(FLOW_ORIGINAL));
	mirror.muted = 0;
	tell(earlier, SOURCE_ANSWER);
	cr_assert(flow_of_entry(table, 1, FLOW_ORIGINAL)->gate & GATE_LINUX);
	offload(IPPROTO_ICMP);
	cr_assert(is_open(FLOW_ORIGINAL));
}

Test(entries, after_lost_events_a_dump_replaces_an_entry_whose_tuple_another_has_taken)
{
	struct conntrack_entry old = offload(IPPROTO_UDP), new = old;

	new.id++;
	new.tuples[FLOW_ORIGINAL].source_port++;
	entries_distrust(&mirror);
	tell(new, SOURCE_DUMP);
	cr_assert_eq(flow_table_find(table, &old.tuples[FLOW_ORIGINAL]), 0);
	cr_assert_neq(flow_table_find(table, &new.tuples[FLOW_ORIGINAL]), 0);
}

Test(entries, a_full_table_refuses_and_remembers_that)
{
	offload(IPPROTO_UDP);
	mirror.settings.max_flows = 1;
	tell(entry_of(IPPROTO_TCP), SOURCE_EVENT);
	cr_assert(table->count == 1 && mirror.lacks[IPV4] && mirror.counters.refused == 1);
	cr_assert_not(mirror.lacks_memory);
	cr_assert_eq(mirror.requests.count, 0, "a refused entry keeps its window check");
}

Test(entries, an_index_that_cannot_grow_keeps_its_flows_and_refuses_others_for_lack_of_memory)
{
	struct conntrack_entry entry = entry_of(IPPROTO_UDP);
	uint32_t fitting;

	flow_table_destroy(table);
	mirror.settings.max_flows = 1000;
	mirror.tables[IPV4] = table = flow_table_create(IPV4, 1000, &reclaim);
	entry.is_new = true;
	is_out_of_memory = true;
	for (uint32_t number = 0; !mirror.lacks[IPV4]; number++) {
		memcpy(entry.tuples, masqueraded(IPV4, IPPROTO_UDP, number).of,
		       sizeof(entry.tuples));
		tell(entry, SOURCE_EVENT);
	}
	fitting = table->count;
	cr_assert(fitting < 1000 && mirror.lacks_memory && mirror.counters.refused == 1);
	for (uint32_t number = 0; number <= fitting; number++)
		cr_assert_eq(flow_table_find(table, masqueraded(IPV4, IPPROTO_UDP, number).of) != 0,
		             number < fitting);
	is_out_of_memory = false;
	tell(entry, SOURCE_DUMP);
	cr_assert_eq(table->count, fitting + 1);
}
