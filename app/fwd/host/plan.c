#include "host/plan.h"

#include <stdio.h>
#include <string.h>

#include "fwd/port/af_xdp.h"
#include "fwd/port/pool.h"
#include "fwd/port/quirks.h"
#include "host/pmd.h"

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

int plan_describe_nic(const struct config *config, const struct port_config *port, struct nic *nic)
{
	struct netns netns;
	struct error unused;
	int result;

	*nic = (struct nic){0};
	memcpy(nic->link.name, port->interface, IFNAMSIZ);
	if (!netns_exists(config->netns))
		return 0;
	result = netns_open(&netns, config->netns, &unused)
	                 ?: nic_describe(&netns, port->interface, nic);
	netns_close(&netns, true);
	return result;
}

static unsigned xdp_descriptors(const struct config *config, const struct port_config *port)
{
	struct nic nic;

	plan_describe_nic(config, port, &nic);
	return RTE_MIN(nic.queues, STEER_QUEUES_MAX) *
	       xdp_socket_mbufs((struct xdp_rings){ring_at_most(port->rx_descriptors),
	                                           ring_at_most(port->tx_descriptors),
	                                           nic.rx_ring});
}

static unsigned rings_per_queue(const struct port_config *port)
{
	struct pci_device device =
		port->is_pci ? pci_describe(port->device) : (struct pci_device){0};

	return quirks_of(pmd_find(&device).name)->fills_two_rings ? 2 : 1;
}

/* An upper bound, as the devices have not yet said how many queues they have. */
static unsigned mbufs_per_pool(const struct config *config, unsigned workers)
{
	unsigned descriptors = 0;

	for (unsigned i = 0; i < config->port_count; i++) {
		const struct port_config *port = &config->ports[i];
		unsigned rx_queues = port->rx_queues != 0 ? port->rx_queues : workers;

		if (port->is_xdp)
			descriptors += xdp_descriptors(config, port);
		else
			descriptors += rx_queues * rings_per_queue(port) *
			                       ring_at_most(port->rx_descriptors) +
			               (RTE_MAX(rx_queues, workers) + 1) *
			                       ring_at_most(port->tx_descriptors);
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
	size_t pools[POOL_KINDS];
	bool has_pool[RTE_MAX_NUMA_NODES][POOL_KINDS] = {0};

	for (int kind = 0; kind < POOL_KINDS; kind++)
		pools[kind] = pool_bytes(mbufs, kind) / MEBIBYTE;
	for (unsigned i = 0; i < config->port_count; i++) {
		const struct port_config *port = &config->ports[i];
		unsigned node = port->is_pci ? pci_describe(port->device).node : 0;
		enum pool_kind kind = port->is_xdp ? POOL_PAGES : pool_kind_for(port->mtu);

		if (plan->nodes[node].needed == 0) {
			plan->nodes[node].needed = base;
			plan->ordinary += 2 * base;
		}
		if (has_pool[node][kind])
			continue;
		/* Count both kinds of pool for a DPDK port, as its MTU can be raised later. */
		if (kind == POOL_PAGES)
			plan->ordinary += pools[kind];
		else if (!has_pool[node][POOL_STANDARD] && !has_pool[node][POOL_JUMBO])
			plan->ordinary += 2 * (pools[POOL_STANDARD] + pools[POOL_JUMBO]);
		plan->nodes[node].needed += pools[kind];
		has_pool[node][kind] = true;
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
	/* Check each node by itself: drivers only take pages on their device's node. */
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
