/* Joins the workers to sockrx and to the UDP services. */
#pragma once

#include <sockrx/driver.h>
#include <sockrx/stats.h>

#include "config/service.h"
#include "fwd/worker/datapath.h"
#include "service/udp_discard.h"

struct worker_hook {
	struct local_service calls;
	struct datapath *datapath;
	struct sockrx *stack;
	enum tcp_checksums checksums;
	unsigned port_count;
	bool is_attached;
	struct udp_table *_Atomic udp; /* or NULL */
	struct service_vrfs vrfs;
};

/* Makes the stack, whose sockets may keep `mbufs`. `datapath` is set, and there are `ports`. */
int hook_open(struct worker_hook *hook, const struct tcp_config *tcp, unsigned mbufs,
              unsigned ports, struct error *error);

/* From now on, and for good, the workers call it. */
void hook_attach(struct worker_hook *hook);

/* For when no worker can call it. */
void hook_close(struct worker_hook *hook);
