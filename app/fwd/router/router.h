/* The whole running router, as the control thread sees it. */
#pragma once

#include "apply/update.h"
#include "config/config.h"
#include "fwd/linux/forwarding.h"
#include "fwd/mirror/mirror.h"
#include "fwd/port/xdp/attachment.h"
#include "fwd/punt/punt_thread.h"
#include "fwd/worker/datapath.h"
#include "router/exports.h"
#include "router/monitor.h"
#include "router/port_state.h"
#include "service/services.h"

struct router {
	const struct options *options;
	const struct config *config; /* as at the start */
	struct config *reloaded;     /* the latest whose provision Linux was given since, or NULL */
	uint64_t started_at;
	bool has_eal;

	struct record record; /* the reload thread's while that runs */
	/* Only during the start: what earlier fwds gave to Linux, and the update from that. */
	struct provision inherited;
	struct update *update;

	struct netns netns;
	struct netlink netlink;
	struct bpf_watcher bpf_watcher;
	struct forwarding_undo forwarding;
	struct twin twins[PORTS_MAX];
	struct attachment attachments[PORTS_MAX];
	bool steers; /* the workers run, and XDP programs may send them packets */
	struct interface_view views[PORTS_MAX];

	struct pool_set pools;
	struct port ports[PORTS_MAX];
	struct port_state port_states[PORTS_MAX];
	struct datapath_settings settings;
	struct datapath datapath;
	struct punt_thread punt;
	struct services *services;

	struct fib *fib;
	struct mirror *mirror;
	enum mirror_progress progress; /* after its last turn */
	struct monitor monitor;
	struct dashboard *dashboard;
	struct exports exports;
};

/* The addresses, neighbours and routes that Linux has from the config file. */
static inline const struct provision *router_provision(const struct router *router)
{
	return &(router->reloaded != NULL ? router->reloaded : router->config)->provision;
}

/* Returns once packets flow. A failure gives NULL, and leaves the machine as it was. */
struct router *router_start(const struct config *config, const struct options *options,
                            struct error *error);
void router_stop(struct router *router);

/* Puts the port's name and line before the error, and returns `result`. */
int router_blame_port(const struct router *router, unsigned index, int result, struct error *error);
