#include "router/eal.h"

#include <stdio.h>

#include <rte_eal.h>
#include <rte_errno.h>

#include "fwd/base/log.h"
#include "host/dpdk.h"
#include "host/plan.h"

enum {
	WORDS_MAX = 256,
};

struct command_line {
	const struct options *user;
	int count;
	char *words[WORDS_MAX + 1];
	char lcores[8 * CPU_SETSIZE];
	char megabytes[24];
};

static void add(struct command_line *line, const char *word)
{
	if (line->count < WORDS_MAX)
		line->words[line->count] = (char *)word;
	line->count++;
}

/* The main lcore is the control thread, and each worker is an lcore on one CPU. */
static void add_lcores(struct command_line *line, const struct plan *plan)
{
	cpu_set_t others;
	unsigned count = 0;
	const char *lead = "0@(";
	char *end = line->lcores;

	CPU_XOR(&others, &plan->allowed, &plan->workers);
	CPU_AND(&others, &others, &plan->allowed);
	for (unsigned cpu = 0; cpu < CPU_SETSIZE; cpu++) {
		if (CPU_ISSET(cpu, CPU_COUNT(&others) > 0 ? &others : &plan->allowed)) {
			end += sprintf(end, "%s%u", lead, cpu);
			lead = ",";
		}
	}
	end += sprintf(end, ")");
	for (unsigned cpu = 0; cpu < CPU_SETSIZE; cpu++) {
		if (CPU_ISSET(cpu, &plan->workers))
			end += sprintf(end, ",%u@%u", ++count, cpu);
	}
	add(line, "--lcores");
	add(line, line->lcores);
}

/* Keeps DPDK's memory out of files, so that instances run side by side and leave nothing behind. */
static void add_memory(struct command_line *line, const struct plan *plan)
{
	if (plan->memory == MEMORY_USER_HUGEPAGES)
		return;
	if (plan->memory == MEMORY_HUGEPAGES) {
		add(line, "--in-memory");
		return;
	}
	if (plan->memory == MEMORY_FALLBACK)
		add(line, "--no-huge");
	add(line, "--no-shconf");
	if (!options_have_eal(line->user, "-m", NULL)) {
		snprintf(line->megabytes, sizeof(line->megabytes), "%zu", plan->ordinary);
		add(line, "-m");
		add(line, line->megabytes);
	}
}

static void add_devices(struct command_line *line, const struct config *config)
{
	bool any = false;

	if (options_have_eal(line->user, "-a", "--allow", "-b", "--block", "--no-pci", NULL))
		return;
	for (unsigned i = 0; i < config->port_count; i++) {
		if (config->ports[i].is_pci) {
			add(line, "--allow");
			add(line, config->ports[i].device);
			any = true;
		}
	}
	if (!any)
		add(line, "--no-pci");
}

static void add_telemetry(struct command_line *line)
{
	add(line, "--log-level=lib.telemetry:error"); /* it warns of having no legacy commands */
	if (!options_have_eal(line->user, "--file-prefix", "--no-telemetry", NULL) &&
	    !dpdk_peers_answer())
		add(line, "--no-telemetry");
}

static int list_workers(struct datapath_settings *settings, struct error *error)
{
	unsigned lcore;

	if (rte_lcore_count() < 2 || rte_lcore_count() > WORKERS_MAX + 1)
		return error_set(
			error, EINVAL,
			"the EAL options give %u lcores; fwd needs one for control and 1 to %u workers\n"
			"  leave them out, and set cpus in the config file",
			rte_lcore_count(), WORKERS_MAX);
	RTE_LCORE_FOREACH_WORKER(lcore) {
		settings->lcores[settings->worker_count] = lcore;
		settings->nodes[settings->worker_count++] = rte_lcore_to_socket_id(lcore);
	}
	return 0;
}

int eal_start(const struct config *config, const struct options *options,
              struct datapath_settings *settings, struct error *error)
{
	/* Static, as the EAL keeps pointers into its arguments. */
	static struct command_line line;
	const struct plan plan = plan_make(config, options);

	line = (struct command_line){.user = options};
	add(&line, "fwd");
	add(&line, "--log-level=warning");
	add_telemetry(&line);
	if (CPU_COUNT(&plan.workers) > 0)
		add_lcores(&line, &plan);
	else if (CPU_COUNT(&config->cpus) > 0)
		log_info("the EAL options choose the lcores, in place of cpus");
	add_memory(&line, &plan);
	add_devices(&line, config);
	for (int i = 0; i < options->eal_argc; i++)
		add(&line, options->eal_argv[i]);
	if (line.count > WORDS_MAX)
		return error_set(error, E2BIG, "too many EAL options\n  fwd needs none");
	dpdk_log_redirect();
	if (rte_eal_init(line.count, line.words) < 0)
		return error_set(error, rte_errno != 0 ? rte_errno : EINVAL,
		                 "DPDK could not start: %s\n  its own message is above%s",
		                 rte_strerror(rte_errno),
		                 options->eal_argc > 0
		                         ? "; try without EAL options, as fwd needs none"
		                         : "");
	return list_workers(settings, error);
}

unsigned eal_cpu_of(unsigned lcore)
{
	rte_cpuset_t cpus = rte_lcore_cpuset(lcore);
	unsigned cpu = 0;

	while (cpu < CPU_SETSIZE - 1 && !CPU_ISSET(cpu, &cpus))
		cpu++;
	return cpu;
}
