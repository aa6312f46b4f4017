/* When Linux is asked about an entry, and which timeout it is given. */
#include <criterion/criterion.h>

#include "flows/mirror_rig.h"

TestSuite(upkeep, .init = open_mirror, .fini = close_mirror);

Test(upkeep, a_count_of_packets_goes_past_32_bits_and_is_right_between_passes)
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

Test(upkeep, one_that_sends_no_events_is_open_only_while_it_is_used_and_asked_about)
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

Test(upkeep, one_from_a_dump_is_asked_about_each_second_while_it_is_used)
{
	const struct conntrack_entry entry = entry_of(IPPROTO_ICMP);

	tell(entry, SOURCE_DUMP);
	echo(entry);
	cr_assert(!asks_after(2 * SECOND) && is_open(FLOW_ORIGINAL));
	flow(FLOW_REPLY)->used_at = mirror.now;
	cr_assert(asks_after(1));
}

Test(upkeep, lost_events_shut_an_idle_flow_until_linux_has_answered_for_it)
{
	const struct conntrack_entry entry = offload(IPPROTO_UDP);

	entries_distrust(&mirror);
	tell(entry, SOURCE_DUMP);
	cr_assert(!is_open(FLOW_ORIGINAL) && asks_after(0));
	tell(entry, SOURCE_ANSWER);
	cr_assert(is_open(FLOW_ORIGINAL) && mirror.requests.count == 0 && !asks_after(3));
}

Test(upkeep, lost_events_leave_a_flow_in_use_open_while_it_is_asked_about_but_not_twice)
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

Test(upkeep, a_refresh_counts_from_the_last_packet_and_makes_udp_a_stream)
{
	struct conntrack_entry entry = offload(IPPROTO_UDP);

	flow(FLOW_ORIGINAL)->used_at = mirror.now + SECOND;
	cr_assert_not(asks_after(5 * SECOND));
	flow(FLOW_ORIGINAL)->used_at = mirror.now;
	cr_assert(asks_after(2 * SECOND));
	entry.timeout = 23;
	tell(entry, SOURCE_ANSWER);
	cr_assert(only_request().timeout == 119 && only_request().status & IPS_ASSURED);
	cr_assert_not(asks_after(100 * SECOND), "an idle entry costs no request");
	cr_assert(asks_after(19 * SECOND));
	entry.timeout = 0;
	tell(entry, SOURCE_ANSWER);
	cr_assert(mirror.requests.count == 0 && !is_open(FLOW_ORIGINAL));
}

/* In ticks from an entry's beginning. */
struct life {
	uint32_t shut_at, ends_at;
};

/*
 * Plays Linux from an echo's first packet until its entry ends. A worker carries a packet in each
 * tick up to `last_use`, and a pass comes in each tick that is `phase` past a multiple of `period`.
 */
static struct life live(uint32_t last_use, uint32_t period, uint32_t phase)
{
	struct conntrack_entry entry = offload(IPPROTO_ICMP);
	struct life life = {UINT32_MAX, entry.timeout * SECOND};

	mirror.pass_ticks = period + 1;
	for (uint32_t tick = 1; tick < life.ends_at; tick++) {
		mirror.now++;
		if (tick <= last_use)
			flow(FLOW_ORIGINAL)->used_at = mirror.now;
		if (tick % period == phase && asks_after(0)) {
			entry.timeout = (life.ends_at - tick) / SECOND;
			tell(entry, SOURCE_ANSWER);
			if (mirror.requests.count != 0) {
				entry.timeout = only_request().timeout;
				life.ends_at = tick + entry.timeout * SECOND;
				echo(entry);
			}
		}
		if (!is_open(FLOW_ORIGINAL))
			life.shut_at = RTE_MIN(life.shut_at, tick);
	}
	entries_remove(&mirror, table, 1);
	reclaim_wait(&reclaim);
	return life;
}

Test(upkeep, an_entry_never_ends_sooner_than_in_linux_and_its_flow_is_shut_only_just_before)
{
	for (uint32_t period = 2; period <= SECOND; period++) {
		for (uint32_t phase = 0; phase < period; phase++) {
			for (uint32_t last_use = 1; last_use < 40 * SECOND; last_use++) {
				const struct life life = live(last_use, period, phase);
				/* The packet may have come at the very end of its tick. */
				const uint32_t due = last_use + 1 + 30 * SECOND;

				if (life.ends_at < due || life.ends_at > due + SECOND ||
				    life.shut_at >= life.ends_at ||
				    life.shut_at + SECOND + period < due)
					cr_assert_fail("due at %u, shut at %u, ends at %u: period "
					               "%u, phase %u",
					               due, life.shut_at, life.ends_at, period,
					               phase);
			}
		}
	}
}

Test(upkeep, a_packet_counts_though_its_worker_was_held_up_until_after_a_refresh)
{
	struct conntrack_entry entry = offload(IPPROTO_ICMP);

	flow(FLOW_ORIGINAL)->used_at = mirror.now + SECOND;
	cr_assert(asks_after(15 * SECOND));
	entry.timeout = 15;
	tell(entry, SOURCE_ANSWER);
	cr_assert_eq(only_request().timeout, 17);
	flow(FLOW_ORIGINAL)->used_at = mirror.now - 1;
	cr_assert(asks_after(9 * SECOND));
	entry.timeout = 8;
	tell(entry, SOURCE_ANSWER);
	cr_assert_eq(only_request().timeout, 21);
}

Test(upkeep, unacknowledged_data_shortens_tcps_life_unless_linux_has_seen_packets_since)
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
	cr_assert(only_request().sets_timeout && only_request().timeout == 241);
}

Test(upkeep, a_zero_window_shortens_tcps_life_until_another_segment_follows)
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
	cr_assert(only_request().sets_timeout && only_request().timeout == 261);
	flow(FLOW_ORIGINAL)->packets = 1;
	flow(FLOW_ORIGINAL)->used_at = mirror.now;
	cr_assert(asks_after(60 * SECOND));
	entry.timeout = 200;
	tell(entry, SOURCE_ANSWER);
	cr_assert_eq(only_request().timeout, 432000 - 59);
}

Test(upkeep, a_refresh_that_lands_on_a_closed_entry_is_undone)
{
	struct conntrack_entry entry = offload(IPPROTO_TCP);

	entry.tcp_state = TCP_CONNTRACK_TIME_WAIT;
	echo(entry);
	cr_assert(only_request().sets_timeout && only_request().timeout == 120);
}

Test(upkeep, a_lost_fin_and_a_new_way_out_are_settled_by_asking_a_pass_later)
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

Test(upkeep, an_idle_flow_is_shut_by_the_last_pass_before_its_end_however_rare_passes_are)
{
	struct conntrack_entry entry = offload(IPPROTO_UDP);

	mirror.pass_ticks = SECOND + 1;
	cr_assert_not(asks_after(28 * SECOND));
	cr_assert(asks_after(SECOND));
	entry.timeout = 1;
	tell(entry, SOURCE_ANSWER);
	cr_assert_not(is_open(FLOW_ORIGINAL));
}

Test(upkeep, after_lost_events_a_flow_that_cannot_be_asked_about_is_shut_until_it_can)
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

Test(upkeep, one_from_a_dump_that_cannot_be_probed_stays_shut_until_it_can)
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
