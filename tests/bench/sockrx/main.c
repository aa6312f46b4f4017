/* Stream against generic receive, and against a bare copy, from an in-memory feed. */
#include <getopt.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>

#include "eal.h"
#include "trial.h"

enum { ROUNDS = 7, MBUFS = 4095, CACHE = 256, JUMBO_ROOM = 9344 };

static const unsigned BUFFERS_KB[] = {64, 96, 128, 192, 256, 512, 1024};

static const char USAGE[] =
        "usage: sockrx-bench [--seconds S] [--headers-only] [--checksum] [--no-lro] [--sleep]\n"
        "  --seconds S     the length of each of the 294 trials (0.1)\n"
        "  --headers-only  the feed leaves payloads unwritten, so the reader may find them cached\n"
        "  --checksum      verify checksums in software\n"
        "  --no-lro        publish each segment by itself\n"
        "  --sleep         the reader sleeps instead of spinning; the bare copy still spins\n";

static int by_rate(const void *a, const void *b)
{
	double difference = ((const struct outcome *)a)->gigabits_per_second -
	                    ((const struct outcome *)b)->gigabits_per_second;

	return (difference > 0) - (difference < 0);
}

/* The methods take turns, so that a drift in the machine's speed hits all alike. */
static void measure(struct trial trial, struct rte_mempool *pool, struct outcome *medians)
{
	struct outcome outcomes[METHODS][ROUNDS];

	for (int round = 0; round < ROUNDS; round++)
		for (trial.method = 0; trial.method < METHODS; trial.method++)
			outcomes[trial.method][round] = trial_run(&trial, pool);
	for (int method = 0; method < METHODS; method++) {
		qsort(outcomes[method], ROUNDS, sizeof(struct outcome), by_rate);
		medians[method] = outcomes[method][ROUNDS / 2];
	}
}

static void sweep(struct trial trial)
{
	struct rte_mempool *pool = rte_pktmbuf_pool_create(
	        "feed", MBUFS, CACHE, 0, trial.mtu > 1500 ? JUMBO_ROOM : RTE_MBUF_DEFAULT_BUF_SIZE,
	        SOCKET_ID_ANY);
	double peaks[METHODS] = {0}, rates[METHODS];

	RTE_VERIFY(pool);
	printf("\nMTU %u\n buffer  stream generic    copy  stream/generic  stream/copy  "
	       "generic locks/read\n",
	       trial.mtu);
	for (unsigned i = 0; i < RTE_DIM(BUFFERS_KB); i++) {
		struct outcome medians[METHODS];

		trial.buffer = BUFFERS_KB[i] << 10;
		measure(trial, pool, medians);
		for (int method = 0; method < METHODS; method++) {
			rates[method] = medians[method].gigabits_per_second;
			peaks[method] = RTE_MAX(peaks[method], rates[method]);
		}
		printf("%6uK %7.1f %7.1f %7.1f %15.2f %12.2f %19.1f\n", BUFFERS_KB[i],
		       rates[METHOD_STREAM], rates[METHOD_GENERIC], rates[METHOD_BARE_COPY],
		       rates[METHOD_STREAM] / rates[METHOD_GENERIC],
		       rates[METHOD_STREAM] / rates[METHOD_BARE_COPY],
		       medians[METHOD_GENERIC].locks_per_read);
	}
	printf("peaks: stream/generic %.2f, stream/copy %.2f; stream at 1024K is %.0f%% of its peak\n",
	       peaks[METHOD_STREAM] / peaks[METHOD_GENERIC],
	       peaks[METHOD_STREAM] / peaks[METHOD_BARE_COPY],
	       100 * rates[METHOD_STREAM] / peaks[METHOD_STREAM]);
	rte_mempool_free(pool);
}

static bool parse_options(int argc, char **argv, struct trial *trial)
{
	static const struct option options[] = {
	        {"seconds", required_argument, NULL, 't'}, {"headers-only", no_argument, NULL, 'h'},
	        {"checksum", no_argument, NULL, 'c'},      {"no-lro", no_argument, NULL, 'l'},
	        {"sleep", no_argument, NULL, 's'},         {0}};

	for (int option; (option = getopt_long(argc, argv, "", options, NULL)) != -1;) {
		if (option == '?')
			return false;
		if (option == 't')
			trial->seconds = strtod(optarg, NULL);
		trial->write_payload &= option != 'h';
		trial->software_checksum |= option == 'c';
		trial->no_lro |= option == 'l';
		trial->reader_sleeps |= option == 's';
	}
	return optind == argc && trial->seconds > 0 &&
	       (trial->write_payload || !trial->software_checksum);
}

static bool choose_cpus(struct trial *trial)
{
	cpu_set_t allowed;

	sched_getaffinity(0, sizeof(allowed), &allowed);
	for (int cpu = 0; cpu < CPU_SETSIZE; cpu++) {
		if (CPU_ISSET(cpu, &allowed)) {
			trial->reader_cpu = trial->worker_cpu;
			trial->worker_cpu = cpu;
		}
	}
	return CPU_COUNT(&allowed) >= 2;
}

int main(int argc, char **argv)
{
	struct trial trial = {.seconds = 0.1, .write_payload = true};

	if (!parse_options(argc, argv, &trial)) {
		fprintf(stderr, "%s--checksum needs payloads, so not --headers-only\n", USAGE);
		return EXIT_FAILURE;
	}
	if (!choose_cpus(&trial)) {
		fputs("only one CPU is allowed\n  run it on two or more, as with taskset -c 0,1\n",
		      stderr);
		return EXIT_FAILURE;
	}
	eal_start();
	printf("In-memory feed, no NIC: worker on CPU %d, reader on CPU %d. Gb/s, median of %d.\n",
	       trial.worker_cpu, trial.reader_cpu, ROUNDS);
	trial.mtu = 1500;
	sweep(trial);
	trial.mtu = FEED_MAX_MTU;
	sweep(trial);
	return EXIT_SUCCESS;
}
