/* Times transfers between sockrx and an in-memory feed, for scripts/tcp-experiments. */
#include <inttypes.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>

#include "eal.h"
#include "feed.h"

#define MIB (1L << 20)
#define FIELD(name) #name, offsetof(struct trial, name)

static const struct {
	const char *name;
	struct outcome (*run)(const struct trial *trial);
} TRIALS[METHODS] = {
	[METHOD_STREAM] = {"stream", trial_receive},
	[METHOD_GENERIC] = {"generic", trial_receive},
	[METHOD_BARE_COPY] = {"copy", trial_copy},
	[METHOD_SEND_COPY] = {"send", trial_send},
	[METHOD_SEND_REFERENCE] = {"send_reference", trial_send},
};

static const struct trial_setting {
	const char *name;
	size_t offset;
	long least, most, usual;
	const char *help;
} SETTINGS[] = {
	{FIELD(milliseconds), 1, 60000, 25, "the length of the trial"},
	{FIELD(mtu), 576, FEED_MAX_MTU, 1500, "the size of a packet"},
	{FIELD(buffer), 16384, 2 * MIB, MIB / 4, "rcvbuf and sndbuf"},
	{FIELD(arena), 0, 1024 * MIB, 32 * MIB,
         "memory that segments or the file lie in; see feed.h"},
	{FIELD(worker_cpu), 0, CPU_SETSIZE - 1, 1, "where the worker and the feed run"},
	{FIELD(caller_cpu), UNPINNED, CPU_SETSIZE - 1, 0,
         "where the reader or writer runs; -1 is anywhere"},
	{FIELD(lro), 0, 1, 1, "publish once a burst"},
	{FIELD(checksum), 0, 1, 0, "verify checksums in software"},
	{FIELD(chained), 0, 1, 0, "SOCKRX_CHAINED_OUTPUT"},
	{FIELD(spin), 0, 1000000, 1000000, "microseconds of polling before a call sleeps"},
	{FIELD(low_water), 1, MIB, 1, "SOCKRX_LOW_WATER"},
};

static long *value_of(struct trial *trial, const struct trial_setting *setting)
{
	return (long *)((char *)trial + setting->offset);
}

static int usage(void)
{
	fputs("usage: sockrx-bench METHOD[,SETTING=VALUE]... ...\n"
	      "Runs a trial for each argument, and prints a line of JSON about it.\nMethods:",
	      stderr);
	for (unsigned i = 0; i < METHODS; i++)
		fprintf(stderr, " %s", TRIALS[i].name);
	for (const struct trial_setting *setting = SETTINGS; setting < SETTINGS + RTE_DIM(SETTINGS);
	     setting++)
		fprintf(stderr, "\n  %-13s %s (%ld; from %ld to %ld)", setting->name, setting->help,
		        setting->usual, setting->least, setting->most);
	fputs("\n", stderr);
	return 2;
}

static bool parse_setting(char *text, struct trial *trial)
{
	const char *name = strsep(&text, "=");

	for (unsigned i = 0; text && i < RTE_DIM(SETTINGS); i++) {
		if (strcmp(name, SETTINGS[i].name) != 0)
			continue;
		char *end;
		long value = *value_of(trial, &SETTINGS[i]) = strtol(text, &end, 10);

		return end > text && !*end && value >= SETTINGS[i].least &&
		       value <= SETTINGS[i].most;
	}
	return false;
}

static bool may_use(long cpu)
{
	cpu_set_t allowed;

	sched_getaffinity(0, sizeof(allowed), &allowed);
	return cpu == UNPINNED || CPU_ISSET(cpu, &allowed);
}

/* Says what is wrong with `text`, which it takes apart, or gives NULL. */
static const char *parse_trial(char *text, struct trial *trial)
{
	const char *method = strsep(&text, ",");

	for (trial->method = 0; strcmp(method, TRIALS[trial->method].name) != 0;)
		if (++trial->method == METHODS)
			return "the method is unknown";
	for (unsigned i = 0; i < RTE_DIM(SETTINGS); i++)
		*value_of(trial, &SETTINGS[i]) = SETTINGS[i].usual;
	while (text)
		if (!parse_setting(strsep(&text, ","), trial))
			return "a setting is unknown or out of range";
	if (!may_use(trial->worker_cpu) || !may_use(trial->caller_cpu))
		return "worker_cpu or caller_cpu is not one that this process may use";
	/* Slots are further apart than their payloads are long, and none may be reused unread. */
	if ((trial->arena || trial->method >= METHOD_SEND_COPY) &&
	    trial->arena < trial->buffer / (trial->mtu - FEED_HEADERS) * 2 * feed_room(trial))
		return "the arena is too small for the buffer";
	return NULL;
}

static void print_outcome(const struct outcome *outcome)
{
	printf("{\"bytes\": %" PRId64 ", \"seconds\": %.9f, \"worker_cpu_seconds\": %.9f, "
	       "\"caller_cpu_seconds\": %.9f",
	       outcome->bytes, outcome->elapsed_ns / 1e9, outcome->worker_cpu_ns / 1e9,
	       outcome->caller_cpu_ns / 1e9);
	for (unsigned i = 0; i < SOCKRX_COUNTERS; i++)
		if (outcome->counters[i])
			printf(", \"%s\": %" PRIu64, sockrx_counter_name(i), outcome->counters[i]);
	puts("}");
}

/* A busy machine may not run a thread at all during a short trial, which then has no rate. */
static struct outcome run_until_bytes_move(struct trial trial)
{
	struct outcome outcome = TRIALS[trial.method].run(&trial);

	while (outcome.bytes == 0 && trial.milliseconds < 1000) {
		trial.milliseconds *= 2;
		outcome = TRIALS[trial.method].run(&trial);
	}
	return outcome;
}

int main(int argc, char **argv)
{
	if (argc == 1 || argv[1][0] == '-')
		return usage();
	eal_start();
	for (int i = 1; i < argc; i++) {
		struct trial trial;
		const char *problem = parse_trial(argv[i], &trial);

		if (problem) {
			fprintf(stderr, "sockrx-bench: trial %d: %s\n", i, problem);
			return usage();
		}
		struct outcome outcome = run_until_bytes_move(trial);

		if (outcome.bytes == 0) {
			fprintf(stderr,
			        "sockrx-bench: trial %d moved no byte in a second\n"
			        "  stop whatever else runs on its CPUs\n",
			        i);
			return EXIT_FAILURE;
		}
		print_outcome(&outcome);
	}
	return EXIT_SUCCESS;
}
