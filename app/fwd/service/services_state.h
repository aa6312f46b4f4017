/* The state behind services.h, for services.c and report.c. */
#pragma once

#include "service/file_cache.h"
#include "service/hook.h"
#include "service/service.h"
#include "service/services.h"

struct service_list {
	unsigned count;
	struct service *members[SERVICES_MAX];
};

struct services {
	struct worker_hook hook;
	struct reclaim *reclaim;
	struct file_cache *file_cache;
	struct tcp_config tcp;      /* in force while the hook has a stack */
	unsigned socket_mbufs;      /* what the pools were given room for */
	uint32_t mbufs_per_worker;  /* as the file had it then */
	double retired_cpu_seconds; /* of readers that have ended */

	struct service_list running;
	struct service_list next; /* between prepare and commit; it shares those that stay */
	struct udp_table *next_udp;
	struct vrf_listeners *next_vrfs;
};
