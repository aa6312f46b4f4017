#include "host/plan.h"

#include <stdio.h>
#include <string.h>

#include "fwd/port/pool.h"
#include "host/pci.h"

enum {
	MEBIBYTE = 1 << 20,
	BASE_MEMORY = 32 * MEBIBYTE, /* rings, drivers and the EAL itself */
};

/* Returns how many workers there may be. */
static unsigned choose_workers(struct plan *plan, const struct config *config,
                               const struct options *options)
{
	sched_getaffinity(0, sizeof(plan->allowed), &plan->allowed);
	if (options_have_eal(options, "-l", "-c", "--lcores", NULL))
		return RTE_MIN(CPU_COUNT(&plan->allowed), WORKERS_MAX);
	plan->workers = config->cpus;
	for (int cpu = CPU_SETSIZE - 1; CPU_COUNT(&plan->workers) == 0; cpu--) {
		if (CPU_ISSET(cpu, &plan->allowed))
			CPU_SET(cpu, &plan->workers);
	}
	return CPU_COUNT(&plan->workers);
}

static unsigned ring_at_most(unsigned asked)
{
	return rte_align32pow2(RTE_MAX(asked, 512u));
}

/* An upper bound, as the devices have not yet said how many queues they have. */
static unsigned mbufs_per_pool(const struct config *config, unsigned workers)
{
	unsigned descriptors = 0;

	for (unsigned i = 0; i < config->port_count; i++) {
		const struct port_config *port = &config->ports[i];
		unsigned rx_queues = port->rx_queues != 0 ? port->rx_queues : workers;

		descriptors += rx_queues * ring_at_most(port->rx_descriptors) +
		               RTE_MAX(rx_queues, workers) * ring_at_most(port->tx_descriptors);
	}
	return pool_mbufs_needed(descriptors, workers) + config_service_mbufs(config, workers);
}

/* All but the ports' pools. */
static size_t base_bytes(unsigned workers)
{
	return BASE_MEMORY + workers * (size_t)MEBIBYTE;
}

static void count_needs(struct plan *plan, const struct config *config, unsigned workers)
{
	unsigned mbufs = mbufs_per_pool(config, workers);
	size_t base = base_bytes(workers) / MEBIBYTE + 1;
	size_t pools[2] = {pool_bytes(mbufs, false) / MEBIBYTE, pool_bytes(mbufs, true) / MEBIBYTE};
	bool has_pool[RTE_MAX_NUMA_NODES][2] = {0};

	for (unsigned i = 0; i < config->port_count; i++) {
		const struct port_config *port = &config->ports[i];
		unsigned node = port->is_pci ? pci_describe(port->device).node : 0;
		bool jumbo = pool_is_jumbo(port->mtu);

		/* With room for both kinds of pool, as an MTU can be raised later. */
		if (plan->nodes[node].needed == 0) {
			plan->nodes[node].needed = base;
			plan->ordinary += 2 * (base + pools[0] + pools[1]);
		}
		if (!has_pool[node][jumbo])
			plan->nodes[node].needed += pools[jumbo];
		has_pool[node][jumbo] = true;
	}
}

static void count_hugepages(struct node_memory *memory, unsigned node)
{
	char folder[64];
	glob_t sizes;

	snprintf(folder, sizeof(folder), "devices/system/node/node%u/hugepages", node);
	if (!sysfs_exists("devices/system/node"))
		snprintf(folder, sizeof(folder), "kernel/mm/hugepages");
	memory->small = 2 * sysfs_number(0, "%s/hugepages-2048kB/nr_hugepages", folder);
	sizes = sysfs_glob("%s/hugepages-*kB", folder);
	for (size_t i = 0; i < sizes.gl_pathc; i++) {
		size_t kibibytes = strtoul(strrchr(sizes.gl_pathv[i], '-') + 1, NULL, 10);

		memory->free +=
			kibibytes / 1024 * sysfs_number(0, "%s/free_hugepages", sizes.gl_pathv[i]);
	}
	globfree(&sizes);
}

struct plan plan_make(const struct config *config, const struct options *options)
{
	struct plan plan = {.memory = MEMORY_HUGEPAGES};

	count_needs(&plan, config, choose_workers(&plan, config, options));
	/* Drivers insist on their device's own node, so pages on another are no help. */
	for (unsigned node = 0; node < RTE_MAX_NUMA_NODES; node++) {
		if (plan.nodes[node].needed == 0)
			continue;
		count_hugepages(&plan.nodes[node], node);
		if (plan.nodes[node].free < plan.nodes[node].needed)
			plan.memory = MEMORY_FALLBACK;
	}
	if (options_have_eal(options, "--no-huge", NULL))
		plan.memory = MEMORY_USER_ORDINARY;
	else if (options_have_eal(options, "--in-memory", "--socket-mem", "--huge-", "--legacy-mem",
	                          NULL))
		plan.memory = MEMORY_USER_HUGEPAGES;
	return plan;
}
