/* The CPUs and memory that fwd will take of this machine. The doctor and the EAL both go by it. */
#pragma once

#include <rte_config.h>

#include "config/config.h"
#include "fwd/port/xdp/nic.h"

enum memory_source {
	MEMORY_HUGEPAGES,
	MEMORY_FALLBACK,       /* ordinary pages, for want of hugepages */
	MEMORY_USER_ORDINARY,  /* --no-huge */
	MEMORY_USER_HUGEPAGES, /* the EAL options say which, and how many */
};

/* In MiB. */
struct node_memory {
	size_t needed; /* 0 on a node without ports */
	size_t free;   /* in hugepages of any size */
	size_t small;  /* in 2 MiB hugepages, free or not */
};

struct plan {
	cpu_set_t allowed; /* the CPUs that fwd was started on */
	cpu_set_t workers; /* empty if the EAL options choose the lcores */
	enum memory_source memory;
	struct node_memory nodes[RTE_MAX_NUMA_NODES];
	size_t ordinary; /* the MiB to take without hugepages, when it cannot grow later */
};

/* Changes nothing. Call it before the EAL moves the thread. */
struct plan plan_make(const struct config *config, const struct options *options);

/* As nic_describe(), for an XDP port, but it makes no namespace. */
int plan_describe_nic(const struct config *config, const struct port_config *port, struct nic *nic);
