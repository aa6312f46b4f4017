/* Stream against generic receive, and against a bare copy, from an in-memory feed. */
#include <getopt.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>

#include "eal.h"
#include "trial.h"

enum {
	ROUNDS = 15,
	MBUFS = 4095,
	CACHE = 256,
	JUMBO_ROOM = 9344
};

static const unsigned BUFFERS_KB[] = {64, 96, 128, 192, 256, 512, 1024};

static const char USAGE[] =
	"usage: sockrx-bench [--seconds S] [--headers-only] [--checksum] [--no-lro] [--sleep]\n"
	"  --seconds S     the length of each of the 630 trials (0.025)\n"
	"  --headers-only  the feed leaves payloads unwritten, so the reader may find them cached\n"
	"  --checksum      verify checksums in software\n"
	"  --no-lro        publish each segment by itself\n"
	"  --sleep         the reader sleeps instead of spinning; the bare copy still spins\n";

enum {
	BUFFERS = RTE_DIM(BUFFERS_KB)
};
enum column {
	STREAM,
	GENERIC,
	COPY,
	OVER_GENERIC,
	OVER_COPY,
	OVER_1M,
	READER,
	LOCKS,
	COLUMNS
};

static int by_value(const void *a, const void *b)
{
	double difference = *(const double *)a - *(const double *)b;

	return (difference > 0) - (difference < 0);
}

static double median(double *samples)
{
	qsort(samples, ROUNDS, sizeof(*samples), by_value);
	return samples[ROUNDS / 2];
}

static void measure(struct trial trial, struct rte_mempool *pool, double (*row)[ROUNDS], int round)
{
	struct outcome of[METHODS];

	for (trial.method = 0; trial.method < METHODS; trial.method++)
		of[trial.method] = trial_run(&trial, pool);
	row[STREAM][round] = of[METHOD_STREAM].gigabits_per_second;
	row[GENERIC][round] = of[METHOD_GENERIC].gigabits_per_second;
	row[COPY][round] = of[METHOD_BARE_COPY].gigabits_per_second;
	row[OVER_GENERIC][round] = row[STREAM][round] / row[GENERIC][round];
	row[OVER_COPY][round] = row[STREAM][round] / row[COPY][round];
	row[READER][round] =
		of[METHOD_GENERIC].reader_ns_per_byte / of[METHOD_STREAM].reader_ns_per_byte;
	row[LOCKS][round] = of[METHOD_GENERIC].locks_per_read;
}

static void print_table(unsigned mtu, double (*rows)[COLUMNS][ROUNDS])
{
	double peak = 0;

	printf("\nMTU %-4u           Gb/s      stream over:    generic's reader:\n"
	       " buffer  stream generic    copy generic    copy  time  locks/read\n",
	       mtu);
	for (int i = 0; i < BUFFERS; i++) {
		double(*row)[ROUNDS] = rows[i];

		printf("%6uK %7.1f %7.1f %7.1f %7.2f %7.2f %5.2f %11.1f\n", BUFFERS_KB[i],
		       median(row[STREAM]), median(row[GENERIC]), median(row[COPY]),
		       median(row[OVER_GENERIC]), median(row[OVER_COPY]), median(row[READER]),
		       median(row[LOCKS]));
		peak = RTE_MAX(peak, median(row[OVER_1M]));
	}
	printf("stream at 1024K is %.0f%% of its peak\n", 100 / peak);
}

/* Every ratio is taken within a round, since a virtual machine's speed can jump between them. */
static void sweep(struct trial trial)
{
	struct rte_mempool *pool = rte_pktmbuf_pool_create(
		"feed", MBUFS, CACHE, 0, trial.mtu > 1500 ? JUMBO_ROOM : RTE_MBUF_DEFAULT_BUF_SIZE,
		SOCKET_ID_ANY);
	double rows[BUFFERS][COLUMNS][ROUNDS];

	RTE_VERIFY(pool);
	for (int round = 0; round < ROUNDS; round++) {
		for (int i = 0; i < BUFFERS; i++) {
			trial.buffer = BUFFERS_KB[i] << 10;
			measure(trial, pool, rows[i], round);
		}
		for (int i = 0; i < BUFFERS; i++)
			rows[i][OVER_1M][round] =
				rows[i][STREAM][round] / rows[BUFFERS - 1][STREAM][round];
	}
	print_table(trial.mtu, rows);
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
	struct trial trial = {.seconds = 0.025, .write_payload = true};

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
