#include "eal.h"

#include <glob.h>
#include <stdarg.h>
#include <stdio.h>

#include <rte_eal.h>
#include <rte_errno.h>

#include "fwd/log.h"

enum {
	MEBIBYTE = 1 << 20,
	BASE_MEMORY = 32 * MEBIBYTE, /* rings, drivers and the EAL itself */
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

/* Whether the user gave any of the options, in any of getopt's spellings. Ends with NULL. */
static bool __attribute__((sentinel)) user_gave(const struct command_line *line, ...)
{
	bool found = false;
	const char *name;
	va_list names;

	va_start(names, line);
	while ((name = va_arg(names, const char *)) != NULL) {
		for (int i = 0; i < line->user->eal_argc; i++)
			found |= strncmp(line->user->eal_argv[i], name, strlen(name)) == 0;
	}
	va_end(names);
	return found;
}

int eal_check_cpus(const struct config *config, struct error *error)
{
	cpu_set_t allowed;

	sched_getaffinity(0, sizeof(allowed), &allowed);
	for (unsigned cpu = 0; cpu < CPU_SETSIZE; cpu++) {
		cpu_set_t alone;

		/* An isolated CPU is outside our affinity and yet usable, so try it. */
		if (!CPU_ISSET(cpu, &config->cpus) || CPU_ISSET(cpu, &allowed))
			continue;
		CPU_ZERO(&alone);
		CPU_SET(cpu, &alone);
		if (sched_setaffinity(0, sizeof(alone), &alone) == 0) {
			sched_setaffinity(0, sizeof(allowed), &allowed);
			continue;
		}
		error_format(error,
		             "cpus: CPU %u does not exist, or is not open to fwd\n"
		             "  choose among those that lscpu lists as on-line",
		             cpu);
		if (config->cpus_line != 0)
			error_prefix(error, "%s:%u: ", config->path, config->cpus_line);
		return -EINVAL;
	}
	return 0;
}

/* The main lcore is the control thread, and each worker is an lcore on one CPU. */
static unsigned add_lcores(struct command_line *line, const struct config *config)
{
	cpu_set_t allowed, workers = config->cpus, others;
	unsigned count = 0;
	const char *lead = "0@(";
	char *end = line->lcores;

	sched_getaffinity(0, sizeof(allowed), &allowed);
	if (user_gave(line, "-l", "-c", "--lcores", NULL)) {
		if (CPU_COUNT(&config->cpus) > 0)
			log_info("the EAL options choose the lcores, in place of cpus");
		return RTE_MIN(CPU_COUNT(&allowed), WORKERS_MAX);
	}
	for (int cpu = CPU_SETSIZE - 1; CPU_COUNT(&workers) == 0; cpu--) {
		if (CPU_ISSET(cpu, &allowed))
			CPU_SET(cpu, &workers);
	}
	CPU_XOR(&others, &allowed, &workers);
	CPU_AND(&others, &others, &allowed);
	for (unsigned cpu = 0; cpu < CPU_SETSIZE; cpu++) {
		if (CPU_ISSET(cpu, CPU_COUNT(&others) > 0 ? &others : &allowed)) {
			end += sprintf(end, "%s%u", lead, cpu);
			lead = ",";
		}
	}
	end += sprintf(end, ")");
	for (unsigned cpu = 0; cpu < CPU_SETSIZE; cpu++) {
		if (CPU_ISSET(cpu, &workers))
			end += sprintf(end, ",%u@%u", ++count, cpu);
	}
	add(line, "--lcores");
	add(line, line->lcores);
	return count;
}

static size_t free_hugepage_bytes(void)
{
	size_t total = 0;
	glob_t sizes;

	if (glob("/sys/kernel/mm/hugepages/hugepages-*kB/free_hugepages", 0, NULL, &sizes) != 0)
		return 0;
	for (size_t i = 0; i < sizes.gl_pathc; i++) {
		size_t kibibytes = strtoul(strchr(sizes.gl_pathv[i], '-') + 1, NULL, 10);
		FILE *file = fopen(sizes.gl_pathv[i], "re");
		char pages[32];

		if (file == NULL)
			continue;
		if (fgets(pages, sizeof(pages), file) != NULL)
			total += strtoul(pages, NULL, 10) * kibibytes * 1024;
		fclose(file);
	}
	globfree(&sizes);
	return total;
}

/* An upper bound, as the devices have not yet said how many queues they have. */
static size_t memory_needed(const struct config *config, unsigned workers, bool every_pool)
{
	size_t bytes = BASE_MEMORY + workers * (size_t)MEBIBYTE;
	bool kinds[2] = {every_pool, every_pool};
	unsigned descriptors = 0;

	for (unsigned i = 0; i < config->port_count; i++) {
		const struct port_config *port = &config->ports[i];
		unsigned rx_queues = port->rx_queues != 0 ? port->rx_queues : workers;

		descriptors += rx_queues * RTE_MAX(port->rx_descriptors, 512u) +
		               RTE_MAX(rx_queues, workers) * RTE_MAX(port->tx_descriptors, 512u);
		kinds[pool_is_jumbo(port->mtu)] = true;
	}
	for (int jumbo = 0; jumbo < 2; jumbo++)
		bytes += kinds[jumbo] * pool_bytes(pool_mbufs_needed(descriptors, workers), jumbo);
	return bytes;
}

/* No file is shared with other DPDK processes, so instances run side by side and leave nothing. */
static void add_memory(struct command_line *line, const struct config *config, unsigned workers)
{
	size_t needed = memory_needed(config, workers, false) / MEBIBYTE + 1;
	size_t available = free_hugepage_bytes() / MEBIBYTE;

	if (user_gave(line, "--in-memory", "--socket-mem", "--huge-", "--legacy-mem", NULL) &&
	    !user_gave(line, "--no-huge", NULL))
		return;
	if (!user_gave(line, "--no-huge", NULL)) {
		if (available >= needed) {
			add(line, "--in-memory");
			return;
		}
		log_info(
			"running without hugepages, which is slower: %zu MiB needed, %zu MiB free\n"
			"  reserve them with: sysctl vm.nr_hugepages=%zu",
			needed, available, RTE_ALIGN_CEIL(needed, 64));
		add(line, "--no-huge");
	}
	add(line, "--no-shconf");
	if (!user_gave(line, "-m", NULL)) {
		/* This memory cannot grow later, and costs nothing until it is used. */
		snprintf(line->megabytes, sizeof(line->megabytes), "%zu",
		         memory_needed(config, workers, true) / MEBIBYTE * 2);
		add(line, "-m");
		add(line, line->megabytes);
	}
}

static void add_devices(struct command_line *line, const struct config *config)
{
	bool any = false;

	if (user_gave(line, "-a", "--allow", "-b", "--block", "--no-pci", NULL))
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
	/* The EAL keeps pointers into its arguments. */
	static struct command_line line;

	line = (struct command_line){.user = options};
	add(&line, "fwd");
	add(&line, "--log-level=warning");
	if (!user_gave(&line, "--telemetry", "--no-telemetry", NULL))
		add(&line, "--no-telemetry");
	add_memory(&line, config, add_lcores(&line, config));
	add_devices(&line, config);
	for (int i = 0; i < options->eal_argc; i++)
		add(&line, options->eal_argv[i]);
	if (line.count > WORDS_MAX)
		return error_set(error, E2BIG, "too many EAL options\n  fwd needs none");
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
