#include <poll.h>

#include <criterion/criterion.h>

#include "path/rig.h"
#include "sflow/backoff.h"
#include "sflow/sampling.h"

TestSuite(sampler, .init = rig_open, .fini = rig_close);

static struct sample_ring ring;
static struct doorbell bell;

/* What the samples of one drain or more have said. */
struct seen {
	unsigned count, verdicts[UINT8_MAX + 1], by_number[8];
	uint64_t packets;
};

static void start(uint32_t rate)
{
	rig_start();
	rig.datapath.live.sampling.rings = &ring;
	rig.datapath.live.sampling.bell = &bell;
	rig.datapath.live.sampling.rates[0] = rate;
	rig.worker->sampler.random = 1;
}

static void see(const struct sample *sample, void *context)
{
	struct seen *seen = context;

	seen->count++;
	seen->packets += sample->rate;
	seen->verdicts[sample->verdict]++;
	seen->by_number[read_be16(sample->header + IPV4_PAYLOAD) % RTE_DIM(seen->by_number)]++;
}

static void forward(unsigned count)
{
	rig_arrive(0, count, (struct packet_spec){.to = "198.19.0.9"});
	rig_run();
	cr_assert_eq(rig_collect(1), count);
	rig.fakes[0].arrived = rig.fakes[0].taken = 0;
}

Test(sampler, one_in_so_many_is_taken_whatever_the_burst_and_no_place_in_it_is_favoured)
{
	static const uint16_t bursts[] = {1, 7, 64, 512};

	start(8);
	for (size_t i = 0; i < RTE_DIM(bursts); i++) {
		struct seen seen = {0};

		datapath_set_polling(&rig.datapath, (struct polling){.burst = bursts[i]});
		for (unsigned round = 0; round < 64; round++) {
			forward(1000);
			sample_ring_drain(&ring, see, &seen);
		}
		cr_assert(seen.count > 7800 && seen.count < 8200, "%u samples", seen.count);
		for (size_t number = 0; number < RTE_DIM(seen.by_number); number++)
			cr_assert(seen.by_number[number] > 880 && seen.by_number[number] < 1120);
	}
}

Test(sampler, a_lower_rate_applies_at_once_and_rate_0_takes_none)
{
	struct seen seen = {0};

	start(SAMPLE_RATE_MAX);
	forward(100);
	rig.datapath.live.sampling.rates[0] = 1;
	forward(10);
	rig.datapath.live.sampling.rates[0] = 0;
	forward(100);
	sample_ring_drain(&ring, see, &seen);
	cr_assert_eq(seen.count, 10);
}

Test(sampler, what_dispatch_drops_is_marked_so)
{
	struct seen seen = {0};

	start(1);
	rig.fakes[1].tx_room = 10;
	rig_arrive(0, 32, (struct packet_spec){.to = "198.19.0.9"});
	rig_arrive(0, 1000, (struct packet_spec){.to = "198.18.0.1"});
	rig_run();
	sample_ring_drain(&ring, see, &seen);
	cr_assert_eq(seen.verdicts[1], 10);
	cr_assert_eq(seen.verdicts[verdict_of_reason(DROP_TX_FULL)], 22);
	cr_assert_gt(seen.verdicts[verdict_of_reason(DROP_EXCESS_LOCAL)], 0);
	cr_assert_eq(seen.verdicts[verdict_of_reason(DROP_EXCESS_LOCAL)],
	             rig.worker->counters[0].reasons[DROP_EXCESS_LOCAL]);
	cr_assert_eq(seen.verdicts[verdict_of_reason(PUNT_LOCAL)], rig_drain(CLASS_LOCAL));
}

Test(sampler, a_full_ring_loses_samples_and_no_packet)
{
	struct seen seen = {0};

	start(1);
	for (unsigned round = 0; round < 3; round++)
		forward(1000);
	sample_ring_drain(&ring, see, &seen);
	cr_assert_eq(seen.count, SAMPLE_RING_SLOTS);
	forward(1000);
	sample_ring_drain(&ring, see, &seen);
	cr_assert_eq(seen.count, SAMPLE_RING_SLOTS + 1000);
	cr_assert_eq(ring.lost[0], 3000 - SAMPLE_RING_SLOTS);
}

static bool is_readable(int fd)
{
	return poll(&(struct pollfd){fd, POLLIN}, 1, 0) == 1;
}

Test(sampler, each_backlog_wakes_the_control_thread_long_before_the_ring_is_full)
{
	static const struct config config = {
		.port_count = 1, .sflow = {.is_on = true, .rate = 1, .max_samples = 1000000}};
	struct sampling *sampling;

	rig_start();
	sampling = sampling_create(&config, &rig.datapath, rig.worker->forwarder.fib, NULL);
	sampling_work(sampling, false);
	for (unsigned round = 0; round < 3; round++) {
		forward(SAMPLE_BACKLOG - 1);
		cr_assert_not(is_readable(sampling_fd(sampling)));
		forward(1);
		cr_assert(is_readable(sampling_fd(sampling)));
		sampling_work(sampling, true);
	}
	cr_assert_not(is_readable(sampling_fd(sampling)));
	sampling_destroy(sampling);
}

Test(sampler, a_flood_gives_few_samples_whose_rates_still_add_up_to_its_packets)
{
	const uint64_t turn = 10 * NANOSECONDS_PER_MILLISECOND;
	struct backoff backoff = backoff_start(4, 1000, 0, 0);
	struct seen seen = {0};
	uint64_t now = 0, packets = 0;

	start(backoff.rate);
	for (; now < 4 * NANOSECONDS_PER_SECOND; now += turn) {
		forward(1000);
		packets += 1000;
		sample_ring_drain(&ring, see, &seen);
		backoff_update(&backoff, now + turn, packets);
		rig.datapath.live.sampling.rates[0] = backoff.rate;
	}
	cr_assert_eq(backoff.rate, 128);
	cr_assert_leq(seen.count, 4 * 1000);
	cr_assert_float_eq((double)seen.packets / packets, 1, 0.05);
	for (unsigned second = 1; second <= 2; second++)
		backoff_update(&backoff, now + second * NANOSECONDS_PER_SECOND, packets += 100);
	cr_assert_eq(backoff.rate, 4);
}
