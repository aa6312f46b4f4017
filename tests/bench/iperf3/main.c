/*
 * Times a worker that serves an iperf3 UDP test, from one fake port's ring to another's, and fails
 * if it gets loss, reordering, jitter or pace wrong. The stream runs at 2 Mpps on a virtual clock.
 * Only the worker's CPU time counts. Its checksums are in software.
 */
#include <stdio.h>

#include "udp_rig.h"

enum {
	PER_ROUND = 32,
	ROUND_MICROSECONDS = 16,
	ROUNDS_PER_BATCH = 32,
	BATCH = PER_ROUND * ROUNDS_PER_BATCH,
	PERIOD = 100, /* of these numbers, one is lost, one is late and one comes twice */
	JITTER_MICROSECONDS = 30,
};

static double cpu_seconds(void)
{
	struct timespec now;

	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
	return now.tv_sec + now.tv_nsec / 1e9;
}

/* Runs a batch of rounds, each with its part of what is on the wire. Returns the CPU seconds. */
static double run_batch(void)
{
	struct fake_port *in = &rig.fakes[PORT_IN];
	const unsigned on_the_wire = in->arrived;
	double began = cpu_seconds();

	for (int round = 0; round < ROUNDS_PER_BATCH; round++) {
		in->arrived = RTE_MIN(in->taken + PER_ROUND, on_the_wire);
		rig.now += ROUND_MICROSECONDS * MICROSECOND;
		worker_round(rig.worker, rig.now);
	}
	return cpu_seconds() - began;
}

/* The number of the datagram that arrives in this place, both counted from 1. */
static uint64_t number_at(uint64_t place)
{
	switch (place % PERIOD) {
	case 10:
		return place - 5; /* a duplicate, where one that is lost should be */
	case 50:
		return place + 1;
	case 51:
		return place - 1;
	default:
		return place;
	}
}

static void require(bool holds, const char *what)
{
	if (!holds) {
		fprintf(stderr, "iperf3-bench: the worker got %s wrong\n", what);
		exit(EXIT_FAILURE);
	}
}

static void report(const char *direction, enum ip_family family, unsigned length, double rate)
{
	printf("%s IPv%d %u bytes %.3f Mpps\n", direction, family == IPV4 ? 4 : 6, length,
	       rate / 1e6);
}

static void receive(enum ip_family family, unsigned length, unsigned batches)
{
	struct iperf3_udp_test *test =
		udp_rig_test(family, (struct iperf3_udp_plan){.inbound = 1, .length = length});
	const struct iperf3_udp_stream *stream = &test->streams[0];
	uint64_t place = 0, distinct = 0;
	double seconds = 0;

	require(udp_rig_hello(family, 1000), "the hello");
	for (unsigned batch = 0; batch < batches; batch++) {
		for (unsigned i = 0; i < BATCH; i++) {
			uint64_t number = number_at(++place);
			uint64_t arrival =
				rig.now + (1 + i / PER_ROUND) * ROUND_MICROSECONDS * MICROSECOND;

			distinct += place % PERIOD != 10;
			udp_rig_arrive((struct test_datagram){
				.family = family,
				.port = 1000,
				.length = length,
				.number = number,
				.sent_at = arrival -
			                   distinct % 2 * JITTER_MICROSECONDS * MICROSECOND});
		}
		seconds += run_batch();
	}
	require(stream->highest - stream->received == place / PERIOD, "the loss");
	require(stream->reordered == place / PERIOD && stream->duplicates == place / PERIOD,
	        "the reordering");
	require((stream->jitter + 8) / 16 == JITTER_MICROSECONDS * MICROSECOND, "the jitter");
	report("receives", family, length, place / seconds);
	iperf3_udp_close(udp_rig.udp, test);
}

static void transmit(enum ip_family family, unsigned length, unsigned batches)
{
	const double rate = PER_ROUND * 1e6 / ROUND_MICROSECONDS;
	struct iperf3_udp_test *test = udp_rig_test(
		family, (struct iperf3_udp_plan){
				.outbound = 1, .length = length, .bit_rate = 8 * length * rate});
	const struct fake_port *out = &rig.fakes[PORT_OUT];
	uint64_t number = 0;
	double seconds = 0;

	require(udp_rig_hello(family, 1000), "the hello");
	test->streams[0].limit = 1 + (uint64_t)batches * BATCH;
	rig.now = iperf3_udp_deadline(udp_rig.udp, 0);
	rig_run();
	number = rig_collect(PORT_OUT); /* the first, which sets the pace going */
	for (unsigned batch = 0; batch < batches; batch++) {
		seconds += run_batch();
		for (unsigned i = 0; i < out->sent_count; i++) {
			struct test_datagram datagram = udp_rig_read(out->sent[i], false);

			require(datagram.number == ++number && datagram.length == length,
			        "the numbers");
		}
		require(rig_collect(PORT_OUT) == BATCH, "the pace");
	}
	report("sends", family, length, number / seconds);
	iperf3_udp_close(udp_rig.udp, test);
}

int main(int argc, char **argv)
{
	static const unsigned lengths[] = {16, 1400};
	/* 25 batches are a whole number of periods. */
	unsigned long batches = 25 * (argc > 1 ? strtoul(argv[1], NULL, 10) : 40);

	if (argc > 2 || batches == 0 || batches > 25000) {
		fputs("usage: iperf3-bench [LENGTH]\n"
		      "  LENGTH is that of each run, in units of 25,600 datagrams (40; up to 1000)\n",
		      stderr);
		return 2;
	}
	udp_rig_open(CHECKSUMS_SOFTWARE);
	for (int family = 0; family < IP_FAMILIES; family++) {
		for (size_t i = 0; i < RTE_DIM(lengths); i++) {
			receive(family, lengths[i], batches);
			transmit(family, lengths[i], batches);
		}
	}
	udp_rig_close();
	return EXIT_SUCCESS;
}
