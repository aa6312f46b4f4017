/* The cap of hz × quota, live changes and fairness, with traffic offered on a virtual clock. */
#include <criterion/criterion.h>

#include "fwd/worker/diagnosis.h"
#include "path/rig.h"

TestSuite(polling, .init = rig_open, .fini = rig_close);

enum {
	STEP = 10000, /* nanoseconds, in which 1 Mpps is 10 packets */
	STEPS = 2000,
	OFFERED = 10 * STEPS,
};

static const struct packet_spec to_port_1 = {.to = "198.19.0.9"}, to_port_2 = {.to = "198.18.9.9"};

/* Returns how many of `count` packets found the ring full. */
static unsigned offer(unsigned port, unsigned count, struct packet_spec spec)
{
	unsigned room = DESCRIPTORS - (rig.fakes[port].arrived - rig.fakes[port].taken);

	rig_arrive(port, RTE_MIN(count, room), spec);
	return count - RTE_MIN(count, room);
}

/* Offers port 0 a million packets a second for 20 ms, to a worker that takes no time. */
static struct window run_at_1_mpps(struct polling polling)
{
	struct window window = {.seconds = 0.02,
	                        .polling = polling,
	                        .port_count = 1,
	                        .ports = {{"em0", 1, DESCRIPTORS}}};
	const struct port_counters *counters;

	rig.settings.polling = polling;
	rig_start();
	counters = &rig.worker->counters[0];
	rig_run();
	for (unsigned step = 0; step < STEPS; step++) {
		window.ports[0].missed += offer(0, 10, to_port_1);
		rig.now += STEP;
		rig_run();
		window.ports[0].received += rig_collect(1);
	}
	window.ports[0].visits = counters->visits;
	window.ports[0].quota_hits = counters->quota_hits;
	return window;
}

Test(polling, hz_2000_with_256_descriptors_forwards_512_kpps_and_says_so)
{
	struct window window = run_at_1_mpps((struct polling){.burst = 64, .hz = 2000});

	cr_assert_eq(window.ports[0].received, 512 * 20);
	cr_assert_eq(window.ports[0].missed, OFFERED - 512 * 20);
	cr_assert_eq(window.ports[0].quota_hits, 40);
	cr_assert_str_eq(diagnose(&window).text,
	                 "em0: capped by hz × quota at 512 kpps; raise either, or set idle = spin");
}

Test(polling, the_quota_is_exact_whatever_the_burst)
{
	struct window window =
		run_at_1_mpps((struct polling){.burst = 7, .hz = 1000, .quota = 101});

	cr_assert_eq(window.ports[0].received, 101 * 20);
	cr_assert_not_null(strstr(diagnose(&window).text, "hz × quota at 101 kpps"));
}

Test(polling, a_quota_beyond_the_ring_leaves_the_ring_as_the_cap)
{
	struct window window =
		run_at_1_mpps((struct polling){.burst = 64, .hz = 1000, .quota = 4096});

	cr_assert_eq(window.ports[0].received, 256 * 20);
	cr_assert_not_null(strstr(diagnose(&window).text, "hz × rx_descriptors at 256 kpps"));
}

Test(polling, enough_ticks_lose_nothing)
{
	struct window window = run_at_1_mpps((struct polling){.burst = 64, .hz = 5000});

	cr_assert_eq(window.ports[0].received, OFFERED);
	cr_assert_str_eq(diagnose(&window).limit, "none");
}

Test(polling, spinning_lifts_the_cap)
{
	struct window window =
		run_at_1_mpps((struct polling){.burst = 64, .hz = 1000, .spin = true});

	cr_assert_eq(window.ports[0].received, OFFERED);
	cr_assert_str_eq(diagnose(&window).limit, "none");
}

Test(polling, a_change_of_settings_loses_and_reorders_nothing)
{
	struct random random = random_seeded(9);
	unsigned next = 0;

	rig_start();
	for (unsigned round = 0; round < 3000 || next < rig.fakes[0].arrived; round++) {
		struct polling polling = {
			.burst = 1 +
		                 random_below(&random, random_one_in(&random, 2) ? 9 : BURST_MAX),
			.hz = random_below(&random, 2) * 1000,
			.quota = random_below(&random, 40),
			.spin = random_one_in(&random, 3),
		};

		if (round < 3000)
			offer(0, random_below(&random, 12), to_port_1);
		cr_assert_lt(round, 4000, "packets are stuck");
		datapath_set_polling(&rig.datapath, polling);
		worker_round(rig.worker, rig.now += STEP);
		for (unsigned i = 0; i < rig.fakes[1].sent_count; i++) {
			if (read_be16(frame_of(rig.fakes[1].sent[i]) + IPV4_PAYLOAD) != next++)
				cr_assert_fail("packet %u is missing", next - 1);
		}
		rig_collect(1);
	}
	cr_assert_gt(next, 10000);
}

Test(polling, a_flooded_port_does_not_starve_a_quiet_one)
{
	rig_start();
	for (unsigned round = 0; round < 100; round++) {
		offer(0, DESCRIPTORS, to_port_1);
		offer(1, 3, to_port_2);
		worker_round(rig.worker, rig.now += STEP);
		cr_assert(rig_collect(1) == 64 && rig_collect(2) == 3, "round %u", round);
	}
}

Test(polling, a_flood_on_one_port_does_not_use_up_anothers_punt_rate)
{
	rig_start();
	offer(0, DESCRIPTORS, (struct packet_spec){.to = "198.18.0.1"});
	rig_run();
	cr_assert_eq(rig_drain(CLASS_LOCAL), LOCAL_RATE / 10);
	offer(1, 5, (struct packet_spec){.to = "198.18.0.1"});
	rig_run();
	cr_assert_eq(rig_drain(CLASS_LOCAL), 5);
}

Test(polling, bursts_are_counted_by_size)
{
	static const uint64_t expected[BURST_BUCKETS] = {[0] = 1, [2] = 1, [6] = 2};
	const struct worker_load *load;

	rig_start();
	load = &rig.worker->load;
	offer(0, 64 + 64 + 7, to_port_1);
	offer(1, 1, to_port_2);
	rig_run();
	for (unsigned bucket = 0; bucket < BURST_BUCKETS; bucket++)
		cr_assert_eq(load->bursts[bucket], expected[bucket], "bucket %u", bucket);
	cr_assert(load->received == 136 && load->backlogged == 128);
}
