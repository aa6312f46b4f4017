#include "router/router.h"

#include <unistd.h>

#include "dashboard/dashboard.h"
#include "fwd/base/clock.h"
#include "fwd/base/log.h"
#include "fwd/mirror/flows.h"
#include "fwd/mirror/listing.h"
#include "router/eal.h"
#include "router/interface.h"
#include "router/locals.h"
#include "router/twins.h"

int router_blame_port(const struct router *router, unsigned index, int result, struct error *error)
{
	const struct port_config *port = &router->config->ports[index];

	error_prefix(error, "%s:%u: port %s: ", router->config->path, port->line, port->name);
	return result;
}

static int choose_variant(struct router *router, struct error *error)
{
	const struct config *config = router->config;

	router->settings.variant = forward_variant_find(config->variant);
	if (router->settings.variant == NULL)
		return error_set(error, ENOTSUP,
		                 "this CPU cannot run the %s variant\n  set variant = auto",
		                 config->variant);
	return 0;
}

static int open_ports(struct router *router, struct error *error)
{
	const struct config *config = router->config;
	unsigned descriptors = 0;

	for (unsigned i = 0; i < config->port_count; i++) {
		const struct port_config *port = &config->ports[i];
		struct port_request request = {
			.mtu = port->mtu,
			.rx_queues = port->rx_queues,
			.rx_descriptors = port->rx_descriptors,
			.tx_descriptors = port->tx_descriptors,
			.workers = router->settings.worker_count,
		};
		struct af_xdp_site site = {&router->netns, &router->attachments[i].found};
		int result = port->is_xdp ? port_open_xdp(&router->ports[i], port->name, site,
		                                          request, error)
		                          : port_open(&router->ports[i], port->name, port->device,
		                                      request, error);

		if (result != 0)
			return router_blame_port(router, i, result, error);
		descriptors += port_descriptors(&router->ports[i]);
	}
	router->pools.mbufs = pool_mbufs_needed(descriptors, router->settings.worker_count) +
	                      config_service_mbufs(config, router->settings.worker_count);
	return 0;
}

static int join_steering(struct router *router, unsigned index, struct error *error)
{
	const struct port *port = &router->ports[index];
	int result = 0;

	for (unsigned queue = 0; result == 0 && queue < port->negotiated.rx_queues; queue++)
		result = steering_set_socket(router->attachments[index].steering, queue,
		                             xdp_socket_fd(port->xdp->sockets[queue]));
	if (result != 0)
		return error_set(error, -result, "cannot give the XDP program its sockets: %s",
		                 strerror(-result));
	log_info("%s: AF_XDP on %s, in %s mode", port->name, router->twins[index].name,
	         af_xdp_mode(port->xdp));
	return 0;
}

static int start_ports(struct router *router, struct error *error)
{
	for (unsigned i = 0; i < router->config->port_count; i++) {
		const struct port_config *wanted = &router->config->ports[i];
		unsigned mtu = wanted->is_xdp && !wanted->has_mtu
		                       ? router->attachments[i].found.link.mtu
		                       : wanted->mtu;
		struct port *port = &router->ports[i];
		int result = port_start(port, &router->pools, mtu, error)
		                     ?: (wanted->is_xdp ? join_steering : twins_bring_up)(router, i,
		                                                                          error);

		if (result != 0)
			return router_blame_port(router, i, result, error);
		log_info("%s: %s, MTU %u, %u x %u receive and %u x %u transmit descriptors",
		         port->name, port->driver, mtu, port->negotiated.rx_queues,
		         port->negotiated.rx_descriptors, port->negotiated.tx_queues,
		         port->negotiated.tx_descriptors);
	}
	return 0;
}

/* A driver may take more mbufs than its rings have descriptors, and leave none to forward with. */
static int check_pools(struct router *router, struct error *error)
{
	unsigned tx_descriptors = 0, needed;

	for (unsigned i = 0; i < router->config->port_count; i++) {
		const struct port_negotiated *rings = &router->ports[i].negotiated;

		if (router->ports[i].xdp == NULL)
			tx_descriptors += rings->tx_queues * rings->tx_descriptors;
	}
	needed = pool_mbufs_in_flight(tx_descriptors, router->settings.worker_count);
	for (unsigned i = 0; i < router->config->port_count; i++) {
		const struct port *port = &router->ports[i];
		int result = port->started ? port_check_pool(port, needed, error) : 0;

		if (result != 0)
			return router_blame_port(router, i, result, error);
	}
	return 0;
}

static int prepare_workers(struct router *router, struct error *error)
{
	const struct config *config = router->config;
	struct datapath_settings *settings = &router->settings;

	settings->polling = config_polling(config);
	memcpy(settings->punt_rates, config->punt_rates, sizeof(settings->punt_rates));
	router->fib = fib_create(settings->worker_count);
	if (router->fib == NULL)
		return error_set(error, ENOMEM,
		                 "cannot reserve address space for the routing tables\n"
		                 "  raise the limit on virtual memory (ulimit -v)");
	return datapath_init(&router->datapath, settings, router->ports, config->port_count,
	                     router->fib, error);
}

/* Adds what is new in the file. What has left it stays until nothing can fail any more. */
static int begin_provision(struct router *router, struct error *error)
{
	return record_read(&router->record, &router->inherited, error)
	               ?: update_begin(&router->update, &router->inherited,
	                               &router->config->provision, &router->record, error);
}

static void commit_provision(struct router *router)
{
	update_commit(router->update);
	router->update = NULL;
	provision_free(&router->inherited);
	while (mirror_work(router->mirror) == MIRROR_BUSY)
		reclaim_poll(&router->fib->reclaim);
}

/* An adopted twin may be down, or have a larger MTU than its port was started with. */
static void await_ports(struct router *router)
{
	for (;;) {
		port_states_work(router);
		if (mirror_work(router->mirror) != MIRROR_BUSY && port_states_are_settled(router))
			return;
		usleep(1000);
	}
}

static void addresses_may_differ(void *router)
{
	locals_publish(router);
}

/* With `netns` or an XDP port, fwd keeps CAP_SYS_ADMIN and needs no help. */
static int start_bpf_watcher(struct router *router, struct error *error)
{
	if (router->config->netns != NULL || config_has_xdp(router->config) ||
	    !netfilter_links_exist())
		return 0;
	return bpf_watcher_start(&router->bpf_watcher, error);
}

static void steer_flow(void *context, const struct flow_tuple *tuple, int change)
{
	const struct router *router = context;

	for (unsigned i = 0; i < router->config->port_count; i++) {
		if (router->attachments[i].steering != NULL)
			steering_count_flow(router->attachments[i].steering, tuple, change);
	}
}

static int start_mirror(struct router *router, struct error *error)
{
	struct conntrack_settings flows = {router->config->max_flows,
	                                   config_has_xdp(router->config) ? steer_flow : NULL,
	                                   router};
	struct link_client client = {interface_follow_twin, interface_is_twin, addresses_may_differ,
	                             router, interface_follow_table};
	struct link_settings settings = {
		.port_count = router->config->port_count,
		.bypass = router->config->bypass,
		.bpf_watcher = router->bpf_watcher.pid != 0 ? &router->bpf_watcher : NULL};

	for (unsigned i = 0; i < router->config->port_count; i++) {
		settings.ifindexes[i] = router->twins[i].ifindex;
		settings.is_xdp[i] = router->twins[i].borrowed;
	}
	interfaces_poll_links(router);
	router->mirror = mirror_create(&router->netns, router->fib, &settings, client, error);
	if (router->mirror == NULL)
		return -EIO;
	mirror_configure_flows(router->mirror, flows);
	mirror_load(router->mirror);
	return 0;
}

static int start_services(struct router *router, struct error *error)
{
	return services_start(&router->services, router->config, &router->datapath,
	                      &router->fib->reclaim, error);
}

static int start_punt_thread(struct router *router, struct error *error)
{
	return punt_thread_start(&router->punt, router->datapath.exchange, &router->netns,
	                         router->twins, error);
}

static int start_dashboard(struct router *router, struct error *error)
{
	router->dashboard = dashboard_start(router->config, error);
	return router->dashboard != NULL ? 0 : -EIO;
}

/*
 * An interface's first XDP program may reset its NIC, and so may undoing that. So this is the last
 * step that can fail: a start that fails over and over must not keep a link down.
 */
static int attach_steering(struct router *router, struct error *error)
{
	for (unsigned i = 0; i < router->config->port_count; i++) {
		struct steering *steering = router->attachments[i].steering;
		int result = steering != NULL ? steering_attach(steering, error) : 0;

		if (result != 0)
			return router_blame_port(router, i, result, error);
	}
	return 0;
}

/*
 * Sends XDP ports' traffic to the workers. It comes last, so that a slow start costs no packet:
 * Linux has forwarded by itself until now.
 */
static void start_steering(struct router *router)
{
	router->steers = true;
	locals_publish(router);
	interface_follow_table(router, mirror_interfaces(router->mirror));
}

/* Frees only for a leak check: a full table takes a second, and the next fwd may be waiting. */
static void free_tables(struct router *router)
{
#ifdef __SANITIZE_ADDRESS__
	mirror_destroy(router->mirror);
	bpf_watcher_stop(&router->bpf_watcher);
	fib_destroy(router->fib);
#else
	(void)router;
#endif
}

/* All routes stay if Linux is to go on using them: with keep_twins, or on an XDP port. */
static void end_provision(struct router *router, bool failed)
{
	twins_list_in_record(router);
	if (router->update != NULL)
		update_abort(router->update);
	else if (!failed && router->config->keep_twins == 0 && !config_has_xdp(router->config))
		provision_withdraw(router_provision(router), &router->record);
	provision_free(&router->inherited);
}

static void take_down(struct router *router, bool failed)
{
	for (unsigned i = 0; i < router->config->port_count; i++)
		steering_detach(router->attachments[i].steering);
	mirror_stop_flows(router->mirror);
	dashboard_stop(router->dashboard);
	services_stop(router->services);
	datapath_stop(&router->datapath);
	exports_stop(&router->exports);
	services_destroy(router->services);
	punt_thread_stop(&router->punt);
	if (router->config->keep_twins > 0 && !failed)
		log_info("keeping the twins' carrier for %u seconds, for the next fwd",
		         router->config->keep_twins);
	end_provision(router, failed);
	if (router->reloaded != NULL)
		config_free(router->reloaded);
	free(router->reloaded);
	port_states_stop(router);
	twins_close(router, failed);
	datapath_destroy(&router->datapath);
	free_tables(router);
	pool_set_free(&router->pools);
	if (router->has_eal)
		rte_eal_cleanup();
	netlink_close(&router->netlink);
	netns_close(&router->netns, failed);
	free(router);
}

struct router *router_start(const struct config *config, const struct options *options,
                            struct error *error)
{
	static int (*const later_steps[])(struct router *, struct error *) = {
		open_ports,      start_ports,   check_pools,     prepare_workers,
		begin_provision, start_mirror,  start_services,  start_punt_thread,
		start_dashboard, exports_start, attach_steering,
	};
	struct router *router = aligned_alloc(_Alignof(struct router), sizeof(*router));
	int result;

	if (router == NULL) {
		error_format(error, "out of memory");
		return NULL;
	}
	memset(router, 0, sizeof(*router));
	router->options = options;
	router->config = config;
	router->started_at = clock_now();
	for (unsigned i = 0; i < PORTS_MAX; i++)
		router->twins[i].fd = -1;

	result = choose_variant(router, error);
	if (result == 0)
		result = start_bpf_watcher(router, error);
	if (result == 0)
		result = twins_open(router, error);
	if (result == 0)
		result = eal_start(config, options, &router->settings, error);
	router->has_eal = result == 0;
	for (size_t step = 0; result == 0 && step < RTE_DIM(later_steps); step++)
		result = later_steps[step](router, error);
	if (result != 0) {
		take_down(router, true);
		return NULL;
	}
	commit_provision(router);
	await_ports(router);
	monitor_sample(router);
	datapath_start(&router->datapath);
	start_steering(router);
	locals_warn_of_unreachable_listeners(router);
	return router;
}

void router_stop(struct router *router)
{
	take_down(router, false);
}
