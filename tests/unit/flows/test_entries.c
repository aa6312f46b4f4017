/* When a flow is open, and what Linux is asked and told. The clock is the test's. */
#include <criterion/criterion.h>

#include "flows/events.h"
#include "flows/tuples.h"
#include "fwd/mirror/conntrack/entries.h"
#include "fwd/table/node_pool.h"

enum {
	SECOND = FLOW_TICKS_PER_SECOND,
	REQUESTER = 4711,
	UPLINK = 11,
	REPLIED = IPS_CONFIRMED | IPS_SRC_NAT | IPS_SEEN_REPLY,
};

static struct reclaim reclaim;
static struct entry_mirror mirror;
static struct flow_table *table;
static int steered;
static bool is_out_of_memory;

/* NOLINTBEGIN(bugprone-reserved-identifier): the linker's names. */
__typeof__(array_make_room) __real_array_make_room, __wrap_array_make_room;
__typeof__(sparse_map) __real_sparse_map, __wrap_sparse_map;

bool __wrap_array_make_room(void **items, size_t count, size_t *room, size_t item_size)
{
	return !is_out_of_memory && __real_array_make_room(items, count, room, item_size);
}

void *__wrap_sparse_map(size_t bytes, int protection, int advice)
{
	return is_out_of_memory ? NULL : __real_sparse_map(bytes, protection, advice);
}
/* NOLINTEND(bugprone-reserved-identifier) */

static void steer(void *context __rte_unused, const struct flow_tuple *tuple __rte_unused,
                  int change)
{
	steered += change;
}

static void open_mirror(void)
{
	const struct interface_address own = {UPLINK, outside_address(IPV4)};

	RTE_VERIFY(reclaim_init(&reclaim, 1) == 0);
	table = flow_table_create(IPV4, 10, &reclaim);
	mirror = (struct entry_mirror){{10, steer},
	                               {table},
	                               .timeouts = conntrack_timeouts_default(),
	                               .requester = REQUESTER,
	                               .now = 1000 * SECOND,
	                               .pass_ticks = 3};
	RTE_VERIFY(array_push(&mirror.addresses.sorted, own));
}

static void close_mirror(void)
{
	reclaim_wait(&reclaim);
	flow_table_destroy(table);
	reclaim_destroy(&reclaim);
	free(mirror.requests.items);
	free(mirror.addresses.sorted.items);
}

TestSuite(entries, .init = open_mirror, .fini = close_mirror);

/* As Linux has it after a datagram and its reply, or after a handshake. */
static struct conntrack_entry entry_of(uint8_t protocol)
{
	const struct tuple_pair pair = masqueraded(IPV4, protocol, 1);
	struct conntrack_entry entry = {
		{pair.of[0], pair.of[1]}, 1, REPLIED, .timeout = 30, .has_timeout = true};

	if (protocol == IPPROTO_TCP) {
		entry.status |= IPS_ASSURED;
		entry.tcp_state = TCP_CONNTRACK_ESTABLISHED;
		entry.timeout = 432000;
	}
	return entry;
}

static void tell(struct conntrack_entry entry, enum entry_source source)
{
	mirror.requests.count = 0;
	entries_follow(&mirror, &entry, source);
}

static void echo(struct conntrack_entry entry)
{
	entry.sender = REQUESTER;
	entry.is_liberal = entry.tcp_state != TCP_CONNTRACK_NONE;
	tell(entry, SOURCE_EVENT);
}

static struct conntrack_entry offload(uint8_t protocol)
{
	struct conntrack_entry entry = entry_of(protocol);

	tell(entry, SOURCE_EVENT);
	echo(entry);
	entry.is_liberal = protocol == IPPROTO_TCP;
	return entry;
}

static struct flow *flow(enum flow_direction direction)
{
	return flow_of_entry(table, table->carved - 1, direction);
}

static bool is_open(enum flow_direction direction)
{
	return !(flow(direction)->gate & (GATES_SHUT | GATE_GONE));
}

/* Lets time go by, and runs a pass. Returns whether that asks about the entry. */
static bool asks_after(uint32_t ticks)
{
	mirror.now += ticks;
	mirror.requests.count = 0;
	upkeep_visit(&mirror, table, table->carved - 1, false);
	return mirror.requests.count == 1 && mirror.requests.items[0].what.is_question;
}

static struct conntrack_request only_request(void)
{
	cr_assert_eq(mirror.requests.count, 1);
	return mirror.requests.items[0].what;
}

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

Test(entries, a_count_of_packets_goes_past_32_bits_and_is_right_between_passes)
{
	uint64_t count = 0;

	offload(IPPROTO_UDP);
	for (int pass = 0; pass < 20; pass++) {
		flow(FLOW_REPLY)->packets = count += INT32_MAX;
		cr_assert_eq(
			flow_packets(flow(FLOW_REPLY), table->entries[1].half_laps[FLOW_REPLY]),
			count);
		asks_after(1);
		cr_assert_eq(
			flow_packets(flow(FLOW_REPLY), table->entries[1].half_laps[FLOW_REPLY]),
			count);
	}
	cr_assert_eq(flow_packets(flow(FLOW_ORIGINAL), table->entries[1].half_laps[FLOW_ORIGINAL]),
	             0);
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

Test(entries, one_that_sends_no_events_is_open_only_while_it_is_used_and_asked_about)
{
	const struct conntrack_entry entry = entry_of(IPPROTO_ICMP);

	tell(entry, SOURCE_DUMP);
	cr_assert(!only_request().is_question && !is_open(FLOW_ORIGINAL));
	cr_assert_not(asks_after(3));
	flow(FLOW_REPLY)->used_at = mirror.now;
	cr_assert(asks_after(3));
	tell(entry, SOURCE_ANSWER);
	cr_assert(is_open(FLOW_ORIGINAL));
	cr_assert(!asks_after(3) && !is_open(FLOW_ORIGINAL));
}

Test(entries, one_from_a_dump_is_asked_about_each_second_while_it_is_used)
{
	const struct conntrack_entry entry = entry_of(IPPROTO_ICMP);

	tell(entry, SOURCE_DUMP);
	echo(entry);
	cr_assert(!asks_after(2 * SECOND) && is_open(FLOW_ORIGINAL));
	flow(FLOW_REPLY)->used_at = mirror.now;
	cr_assert(asks_after(1));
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

Test(entries, lost_events_shut_an_idle_flow_until_linux_has_answered_for_it)
{
	const struct conntrack_entry entry = offload(IPPROTO_UDP);

	entries_distrust(&mirror);
	tell(entry, SOURCE_DUMP);
	cr_assert(!is_open(FLOW_ORIGINAL) && asks_after(0));
	tell(entry, SOURCE_ANSWER);
	cr_assert(is_open(FLOW_ORIGINAL) && mirror.requests.count == 0 && !asks_after(3));
}

Test(entries, lost_events_leave_a_flow_in_use_open_while_it_is_asked_about_but_not_twice)
{
	const struct conntrack_entry entry = offload(IPPROTO_UDP);

	flow(FLOW_REPLY)->used_at = mirror.now;
	entries_distrust(&mirror);
	cr_assert(asks_after(0) && is_open(FLOW_ORIGINAL) && is_open(FLOW_REPLY));
	tell(entry, SOURCE_ANSWER);
	entries_distrust(&mirror);
	cr_assert(is_open(FLOW_ORIGINAL));
	entries_distrust(&mirror);
	cr_assert_not(is_open(FLOW_ORIGINAL));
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

Test(entries, a_refresh_counts_from_the_last_packet_and_makes_udp_a_stream)
{
	struct conntrack_entry entry = offload(IPPROTO_UDP);

	flow(FLOW_ORIGINAL)->used_at = mirror.now + SECOND;
	cr_assert_not(asks_after(5 * SECOND));
	flow(FLOW_ORIGINAL)->used_at = mirror.now;
	cr_assert(asks_after(2 * SECOND));
	entry.timeout = 23;
	tell(entry, SOURCE_ANSWER);
	cr_assert(only_request().timeout == 118 && only_request().status & IPS_ASSURED);
	cr_assert_not(asks_after(100 * SECOND), "an idle entry costs no request");
	cr_assert(asks_after(18 * SECOND));
	entry.timeout = 0;
	tell(entry, SOURCE_ANSWER);
	cr_assert(mirror.requests.count == 0 && !is_open(FLOW_ORIGINAL));
}

Test(entries, unacknowledged_data_shortens_tcps_life_unless_linux_has_seen_packets_since)
{
	struct conntrack_entry entry = offload(IPPROTO_TCP);

	flow(FLOW_ORIGINAL)->end = 100;
	flow(FLOW_ORIGINAL)->used_at = flow(FLOW_REPLY)->used_at = mirror.now;
	cr_assert(asks_after(60 * SECOND));
	tell(entry, SOURCE_ANSWER);
	cr_assert(!only_request().sets_timeout && only_request().forgets_acks == 3);
	flow(FLOW_ORIGINAL)->used_at = mirror.now;
	cr_assert(asks_after(60 * SECOND));
	entry.timeout -= 60;
	tell(entry, SOURCE_ANSWER);
	cr_assert(only_request().sets_timeout && only_request().timeout == 240);
}

Test(entries, a_zero_window_shortens_tcps_life_until_another_segment_follows)
{
	struct conntrack_entry entry = offload(IPPROTO_TCP);

	/* Linux has seen a segment since it last told its timeout, but an earlier one. */
	mirror.now += 20 * SECOND;
	flow(FLOW_ORIGINAL)->used_at = flow(FLOW_REPLY)->used_at = mirror.now;
	table->entries[1].zero_window_at = 7;
	flow(FLOW_REPLY)->packets = 7;
	cr_assert(asks_after(40 * SECOND));
	entry.timeout -= 50;
	tell(entry, SOURCE_ANSWER);
	cr_assert(only_request().sets_timeout && only_request().timeout == 260);
	flow(FLOW_ORIGINAL)->packets = 1;
	flow(FLOW_ORIGINAL)->used_at = mirror.now;
	cr_assert(asks_after(60 * SECOND));
	entry.timeout = 200;
	tell(entry, SOURCE_ANSWER);
	cr_assert_eq(only_request().timeout, 432000 - 60);
}

Test(entries, a_refresh_that_lands_on_a_closed_entry_is_undone)
{
	struct conntrack_entry entry = offload(IPPROTO_TCP);

	entry.tcp_state = TCP_CONNTRACK_TIME_WAIT;
	echo(entry);
	cr_assert(only_request().sets_timeout && only_request().timeout == 120);
}

Test(entries, a_lost_fin_and_a_new_way_out_are_settled_by_asking_a_pass_later)
{
	const struct conntrack_entry entry = offload(IPPROTO_TCP);

	flow(FLOW_ORIGINAL)->gate |= GATE_DIVERTED | GATE_TRIED;
	table->entries[1].tried = UPLINK + 1;
	cr_assert_not(asks_after(3));
	cr_assert(asks_after(3));
	cr_assert_eq(table->entries[1].uplink, UPLINK);
	tell(entry, SOURCE_ANSWER);
	cr_assert(is_open(FLOW_ORIGINAL));
	cr_assert_eq(table->entries[1].uplink, UPLINK, "Linux may have dropped that one packet");
	flow(FLOW_ORIGINAL)->gate |= GATE_TRIED;
	cr_assert(!asks_after(3) && asks_after(3));
	tell(entry, SOURCE_ANSWER);
	cr_assert_eq(table->entries[1].uplink, UPLINK + 1);
}

Test(entries, an_idle_flow_is_shut_by_the_last_pass_before_its_end_however_rare_passes_are)
{
	struct conntrack_entry entry = offload(IPPROTO_UDP);

	mirror.pass_ticks = SECOND + 1;
	cr_assert_not(asks_after(28 * SECOND));
	cr_assert(asks_after(SECOND));
	entry.timeout = 1;
	tell(entry, SOURCE_ANSWER);
	cr_assert_not(is_open(FLOW_ORIGINAL));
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

Test(entries, after_lost_events_a_flow_that_cannot_be_asked_about_is_shut_until_it_can)
{
	const struct conntrack_entry entry = offload(IPPROTO_UDP);

	flow(FLOW_REPLY)->used_at = mirror.now;
	entries_distrust(&mirror);
	is_out_of_memory = true;
	cr_assert(!asks_after(0) && !is_open(FLOW_ORIGINAL) && !is_open(FLOW_REPLY));
	is_out_of_memory = false;
	cr_assert(asks_after(1));
	tell(entry, SOURCE_ANSWER);
	cr_assert(is_open(FLOW_ORIGINAL) && is_open(FLOW_REPLY));
}

Test(entries, one_from_a_dump_that_cannot_be_probed_stays_shut_until_it_can)
{
	const struct conntrack_entry entry = entry_of(IPPROTO_UDP);

	is_out_of_memory = true;
	tell(entry, SOURCE_DUMP);
	cr_assert(!asks_after(1) && mirror.requests.count == 0 && !is_open(FLOW_ORIGINAL));
	is_out_of_memory = false;
	cr_assert(!asks_after(1) && !only_request().is_question);
	echo(entry);
	cr_assert(is_open(FLOW_ORIGINAL));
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
