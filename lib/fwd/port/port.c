#include "fwd/port/port.h"

#include <stdio.h>
#include <string.h>

#include <rte_errno.h>
#include <rte_interrupts.h>
#include <rte_timer.h>

#include "fwd/base/log.h"
#include "fwd/port/probe.h"
#include "fwd/port/queue_drops.h"

/* net_tap reports its peer's MAC as its own, and two ends of one link must differ. */
static void choose_mac(struct port *port, const char *devargs)
{
	struct rte_ether_addr *mac = (struct rte_ether_addr *)port->mac;

	rte_eth_macaddr_get(port->ethdev, mac);
	if (!rte_is_valid_assigned_ether_addr(mac) ||
	    (port->tap_peer[0] != '\0' && strstr(devargs, ",mac=") == NULL)) {
		rte_eth_random_addr(port->mac);
		port->filter.takes_everything = port->tap_peer[0] == '\0';
	}
}

/* Runs on DPDK's interrupt thread, or in a driver's timer. */
static int note_reset(uint16_t ethdev __rte_unused, enum rte_eth_event_type event __rte_unused,
                      void *port, void *result __rte_unused)
{
	((struct port *)port)->wants_reset = true;
	return 0;
}

int port_open(struct port *port, const char *name, const char *devargs, struct port_request request,
              struct error *error)
{
	struct rte_eth_dev_info device;
	int result = probe_device(devargs, &port->ethdev, &request.is_virtual, error);
	int node;

	if (result != 0)
		return result;
	port->opened = true;
	snprintf(port->name, sizeof(port->name), "%s", name);
	result = rte_eth_dev_info_get(port->ethdev, &device);
	if (result != 0)
		return error_set(error, -result, "its driver does not answer: %s",
		                 strerror(-result));
	result = port_negotiate(&request, &device, &port->negotiated, error);
	if (result != 0)
		return result;
	if (port->negotiated.adjustments[0] != '\0')
		log_info("%s: %s", name, port->negotiated.adjustments);

	node = rte_eth_dev_socket_id(port->ethdev);
	port->node = node >= 0 && node < RTE_MAX_NUMA_NODES ? node : rte_socket_id_by_idx(0);
	port->driver = device.driver_name;
	port->quirks = quirks_of(port->driver);
	port->is_virtual = request.is_virtual;
	port->shares_tx = port->negotiated.tx_queues < request.workers;
	if (strcmp(port->driver, "net_tap") == 0)
		if_indextoname(device.if_index, port->tap_peer);
	choose_mac(port, devargs);
	port->has_interrupts = port->quirks->interrupts_work;
	result = rte_eth_dev_callback_register(port->ethdev, RTE_ETH_EVENT_INTR_RESET, note_reset,
	                                       port);
	if (result != 0)
		return error_set(error, -result, "cannot watch for its resets: %s",
		                 strerror(-result));
	return 0;
}

int port_open_xdp(struct port *port, const char *name, struct af_xdp_site site,
                  struct port_request request, struct error *error)
{
	snprintf(port->name, sizeof(port->name), "%s", name);
	port_negotiate_xdp(&request, site.nic->queues, &port->negotiated);
	if (port->negotiated.adjustments[0] != '\0')
		log_info("%s: %s", name, port->negotiated.adjustments);
	port->xdp = af_xdp_create(site, port->negotiated.rx_descriptors,
	                          port->negotiated.tx_descriptors);
	if (port->xdp == NULL)
		return error_set(error, ENOMEM, "out of memory");
	port->ethdev = RTE_MAX_ETHPORTS;
	port->node = rte_socket_id_by_idx(0);
	port->driver = "af_xdp";
	port->quirks = quirks_of(port->driver);
	port->is_virtual = port->shares_tx = true;
	return 0;
}

static void stop_device(struct port *port)
{
	struct rte_eth_stats unused;

	if (!port->started)
		return;
	/* Have the driver read the device's counters first, as the stop may clear them. */
	rte_eth_stats_get(port->ethdev, &unused);
	rte_eth_dev_stop(port->ethdev);
	port->started = false;
}

void port_stop(struct port *port)
{
	stop_device(port);
	/* This comes second, as ice's stop brings the link back up. */
	if (!port->is_virtual && !port->is_broken && !port->quirks->stop_drops_link)
		port->link_is_forced_down |= rte_eth_dev_set_link_down(port->ethdev) == 0;
}

static void release_link(struct port *port)
{
	int result = port->link_is_forced_down ? rte_eth_dev_set_link_up(port->ethdev) : 0;

	port->link_is_forced_down = result != 0;
	if (result != 0)
		log_warning("%s: the link stays down: %s\n  set the twin down and up to try again",
		            port->name, rte_strerror(-result));
}

int port_reset(struct port *port, struct error *error)
{
	int result;

	stop_device(port);
	result = rte_eth_dev_reset(port->ethdev);
	/* A driver without a reset of its own, such as igb's for VFs, resets as it starts. */
	if (result == 0 || result == -ENOTSUP)
		return 0;
	return error_set(error, -result,
	                 "%s could not reset the device: %s\n"
	                 "  if it is a virtual function, see that its physical function is up",
	                 port->driver, rte_strerror(-result));
}

void port_close(struct port *port)
{
	af_xdp_close(port->xdp);
	port->xdp = NULL;
	if (!port->opened)
		return;
	if (port->started && !port->quirks->shares_with_linux)
		port_stop(port);
	stop_device(port);
	if (port->quirks->shares_with_linux)
		release_link(port);
	rte_eth_dev_callback_unregister(port->ethdev, RTE_ETH_EVENT_INTR_RESET, note_reset, port);
	rte_eth_dev_close(port->ethdev);
	port->opened = false;
}

static unsigned all_tx_queues(const struct port *port)
{
	return port->negotiated.tx_queues + port->negotiated.has_linux_queue;
}

unsigned port_descriptors(const struct port *port)
{
	unsigned rx_rings = port->negotiated.rx_queues * (port->quirks->fills_two_rings ? 2 : 1);

	if (port->xdp != NULL)
		return port->negotiated.rx_queues * xdp_socket_mbufs(port->xdp->rings);
	return rx_rings * port->negotiated.rx_descriptors +
	       all_tx_queues(port) * port->negotiated.tx_descriptors;
}

/* No offloads on transmit: a router needs none, and any turns off a driver's vector code. */
static int configure(const struct port *port, unsigned mtu)
{
	struct rte_eth_conf conf = {
		.rxmode.mtu = mtu,
		.rxmode.offloads = port->negotiated.rx_offloads,
		.rxmode.mq_mode =
			port->negotiated.rss_types != 0 ? RTE_ETH_MQ_RX_RSS : RTE_ETH_MQ_RX_NONE,
		.intr_conf.rxq = port->has_interrupts,
		.rx_adv_conf.rss_conf.rss_hf = port->negotiated.rss_types,
	};
	int result = rte_eth_dev_configure(port->ethdev, port->negotiated.rx_queues,
	                                   all_tx_queues(port), &conf);

	/*
	 * Set the MTU a second way: some drivers act only on this call, and others lack it. virtio
	 * would check it against queues that discard_rx_buffers() has freed.
	 */
	if (result == 0 && mtu > RTE_ETHER_MTU && !port->quirks->keeps_rx_buffers)
		rte_eth_dev_set_mtu(port->ethdev, mtu);
	return result;
}

/*
 * Empties virtio's receive rings, or jumbo frames would arrive in pieces until the small buffers
 * were used up. Its driver does that only when it is asked for other features, so this asks for the
 * opposite of the port's RSS. The rings are emptied also if the host has no RSS and the call fails.
 */
static void discard_rx_buffers(const struct port *port)
{
	struct rte_eth_conf conf = {.rxmode.mq_mode = port->negotiated.rss_types != 0
	                                                      ? RTE_ETH_MQ_RX_NONE
	                                                      : RTE_ETH_MQ_RX_RSS};

	rte_eth_dev_configure(port->ethdev, port->negotiated.rx_queues, all_tx_queues(port), &conf);
}

static int set_up_queues(const struct port *port)
{
	struct rte_eth_dev_info device;
	int result = rte_eth_dev_info_get(port->ethdev, &device);

	/* Let a full queue drop, or one worker that falls behind would stall the queues of all. */
	if (port->quirks->drops_by_queue)
		device.default_rxconf.rx_drop_en = port->negotiated.rx_queues > 1;
	for (unsigned queue = 0; result == 0 && queue < port->negotiated.rx_queues; queue++)
		result = rte_eth_rx_queue_setup(
			port->ethdev, queue, port->negotiated.rx_descriptors, port->pool->socket_id,
			&device.default_rxconf, port->pool);
	for (unsigned queue = 0;
	     port->quirks->maps_queue_counters && queue < port->negotiated.rx_queues; queue++)
		queue_drops_map(port->ethdev, queue);
	for (unsigned queue = 0; result == 0 && queue < all_tx_queues(port); queue++)
		result =
			rte_eth_tx_queue_setup(port->ethdev, queue, port->negotiated.tx_descriptors,
		                               port->pool->socket_id, NULL);
	return result;
}

/* Turns flow control off: a pause would hold up every flow, and the routing protocols too. */
static void stop_pause_frames(const struct port *port)
{
	struct rte_eth_fc_conf control;
	int result = rte_eth_dev_flow_ctrl_get(port->ethdev, &control);

	control.mode = RTE_ETH_FC_NONE;
	if (result == 0)
		result = rte_eth_dev_flow_ctrl_set(port->ethdev, &control);
	if (result != 0)
		log_warning("%s: flow control stays on: %s", port->name, rte_strerror(-result));
}

static int refused(const struct port *port, const char *step, int result, struct error *error)
{
	return error_set(
		error, -result,
		"%s refused %s: %s\n"
		"  its own message is above; try other mtu, rx_queues or descriptor counts",
		port->driver, step, rte_strerror(-result));
}

static int bring_up(const struct port *port, unsigned mtu, struct error *error)
{
	int result = configure(port, mtu);

	if (result != 0)
		return refused(port, "the configuration", result, error);
	result = set_up_queues(port);
	if (result != 0)
		return refused(port, "the queues", result, error);
	result = rte_eth_dev_start(port->ethdev);
	if (result != 0)
		return refused(port, "to start", result, error);
	return 0;
}

/* Asks for the link, and notes its speed for the workers. */
static int read_link(struct port *port, struct rte_eth_link *link)
{
	int result = rte_eth_link_get_nowait(port->ethdev, link);

	port->megabits = port_fastest_megabits(&port->negotiated, result == 0 ? link : NULL);
	return result;
}

static int start_xdp(struct port *port, struct rte_mempool *pool, struct error *error)
{
	int result = af_xdp_start(port->xdp, pool, error);

	port->pool = pool;
	port->mtu = port->negotiated.max_mtu;
	port->running = result == 0;
	return result;
}

static unsigned device_mtu(const struct port *port, unsigned mtu)
{
	return RTE_MAX(mtu, RTE_MIN((unsigned)RTE_ETHER_MTU, port->negotiated.max_mtu));
}

int port_start_device(struct port *port, struct pool_set *pools, unsigned mtu, struct error *error)
{
	struct rte_mempool *pool = pool_get(pools, port->node, pool_kind_for(mtu), error);
	int result;

	if (pool == NULL)
		return -ENOMEM;
	stop_device(port);
	if (port->quirks->keeps_rx_buffers && port->pool != NULL && port->pool != pool)
		discard_rx_buffers(port);
	port->pool = pool;
	result = bring_up(port, device_mtu(port, mtu), error);
	if (result != 0 && port->has_interrupts) {
		port->has_interrupts = false;
		result = bring_up(port, device_mtu(port, mtu), error);
	}
	if (result != 0)
		return result;
	port->started = true;
	release_link(port);
	if (port->quirks->sends_pause_frames)
		stop_pause_frames(port);
	return 0;
}

static void read_counters(struct port *port)
{
	unsigned crc = port->quirks->counts_crc ? RTE_ETHER_CRC_LEN : 0;
	struct rte_eth_stats device = {0};

	if (port->xdp != NULL)
		device = af_xdp_stats(port->xdp);
	else if (rte_eth_stats_get(port->ethdev, &device) != 0)
		return;
	if (port->quirks->drops_by_queue)
		device.imissed += queue_drops_sum(port->ethdev, port->negotiated.rx_queues);
	port->counters = (struct device_counters){
		.missed = device.imissed,
		.rx_errors = device.ierrors,
		.tx_errors = device.oerrors,
		.rx_bytes = device.ibytes - RTE_MIN(crc * device.ipackets, device.ibytes),
		.tx_bytes = device.obytes - RTE_MIN(crc * device.opackets, device.obytes),
	};
}

/* A counter that is lower after a start has been cleared by it. */
static void note_cleared_counters(struct port *port)
{
	const struct device_counters before = port->counters, *after = &port->counters;
	struct device_counters *cleared = &port->cleared;

	read_counters(port);
	cleared->missed += after->missed < before.missed ? before.missed : 0;
	cleared->rx_errors += after->rx_errors < before.rx_errors ? before.rx_errors : 0;
	cleared->tx_errors += after->tx_errors < before.tx_errors ? before.tx_errors : 0;
	cleared->rx_bytes += after->rx_bytes < before.rx_bytes ? before.rx_bytes : 0;
	cleared->tx_bytes += after->tx_bytes < before.tx_bytes ? before.tx_bytes : 0;
}

void port_finish_start(struct port *port, unsigned mtu)
{
	struct rte_eth_link link;

	port->mtu = device_mtu(port, mtu);
	note_cleared_counters(port);
	port_restore_filter(port);
	read_link(port, &link);
}

int port_start(struct port *port, struct pool_set *pools, unsigned mtu, struct error *error)
{
	int result;

	if (port->xdp != NULL) {
		struct rte_mempool *pool = pool_get(pools, port->node, POOL_PAGES, error);

		return pool != NULL ? start_xdp(port, pool, error) : -ENOMEM;
	}
	result = port_start_device(port, pools, mtu, error);
	if (result != 0)
		return result;
	port_finish_start(port, mtu);
	port->running = true;
	return 0;
}

int port_check_pool(const struct port *port, unsigned needed, struct error *error)
{
	unsigned left = rte_mempool_avail_count(port->pool);

	if (left >= needed)
		return 0;
	return error_set(error, ENOBUFS,
	                 "%s holds more packet buffers than it has receive descriptors, which "
	                 "leaves %u of the %u that forwarding needs\n"
	                 "  lower rx_descriptors or rx_queues",
	                 port->driver, left, needed);
}

static void run_timer(struct rte_timer *timer)
{
	timer->f(timer, timer->arg);
}

/* A timer that a driver sets during a job falls to the first lcore, as the job's thread is none. */
void port_run_timers(void)
{
	unsigned lcores[] = {rte_get_main_lcore(), rte_get_next_lcore(LCORE_ID_ANY, 0, 0)};

	rte_timer_alt_manage(0, lcores, RTE_DIM(lcores), run_timer);
}

void port_watch_queue(const struct port *port, unsigned queue, int epoll_fd, void *context)
{
	if (port->xdp != NULL)
		af_xdp_watch(port->xdp, queue, epoll_fd, context);
	else if (port->has_interrupts)
		rte_eth_dev_rx_intr_ctl_q(port->ethdev, queue, epoll_fd, RTE_INTR_EVENT_ADD,
		                          context);
}

bool port_has_link(struct port *port)
{
	struct rte_eth_link link;
	int result;

	/* Do not ask a stopped port: ixgbe would try to bring its link up. */
	if (!port->running)
		return false;
	result = read_link(port, &link);
	if (result == 0 && link.link_status && link.link_speed != RTE_ETH_SPEED_NUM_UNKNOWN)
		port->speed = (struct link_speed){link.link_speed,
		                                  link.link_duplex == RTE_ETH_LINK_FULL_DUPLEX};
	if (result == -ENOTSUP || (result == 0 && link.link_status))
		return true;
	/* net_tap takes a peer that has moved to another namespace for one that is down. */
	return port->tap_peer[0] != '\0' && if_nametoindex(port->tap_peer) == 0;
}

struct device_counters port_device_counters(struct port *port)
{
	const struct device_counters *now = &port->counters, *cleared = &port->cleared;

	/* A device that has been reset or stopped may read as zeros until it starts again. */
	if (port->running && port_answers(port) && !port->wants_reset)
		read_counters(port);
	return (struct device_counters){
		.missed = cleared->missed + now->missed,
		.rx_errors = cleared->rx_errors + now->rx_errors,
		.tx_errors = cleared->tx_errors + now->tx_errors,
		.rx_bytes = cleared->rx_bytes + now->rx_bytes,
		.tx_bytes = cleared->tx_bytes + now->tx_bytes,
	};
}

uint64_t port_fill_nanoseconds(const struct port *port)
{
	enum {
		SMALLEST_FRAME_BITS = 8 * 84 /* with preamble and gap */
	};
	uint32_t megabits = atomic_load_explicit(&port->megabits, memory_order_relaxed);

	/* A virtual link has no true speed, and a NIC that names none may be of the fastest. */
	if (port->is_virtual)
		megabits = RTE_MAX(megabits, (uint32_t)RTE_ETH_SPEED_NUM_10G);
	else if (megabits == 0)
		megabits = RTE_ETH_SPEED_NUM_200G;
	return UINT64_C(1000) * SMALLEST_FRAME_BITS * port->negotiated.rx_descriptors / megabits;
}
