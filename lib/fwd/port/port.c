#include "fwd/port/port.h"

#include <stdio.h>
#include <string.h>

#include <rte_errno.h>
#include <rte_interrupts.h>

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
		port->filter_is_wrong = port->tap_peer[0] == '\0';
	}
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

void port_stop(struct port *port)
{
	if (!port->started)
		return;
	/* Read the device's counters first, as the reset would clear them. */
	port_device_counters(port);
	rte_eth_dev_stop(port->ethdev);
	port->started = false;
}

void port_close(struct port *port)
{
	af_xdp_close(port->xdp);
	port->xdp = NULL;
	if (!port->opened)
		return;
	port_stop(port);
	rte_eth_dev_close(port->ethdev);
	port->opened = false;
}

static unsigned all_tx_queues(const struct port *port)
{
	return port->negotiated.tx_queues + port->negotiated.has_linux_queue;
}

unsigned port_descriptors(const struct port *port)
{
	if (port->xdp != NULL)
		return port->negotiated.rx_queues * xdp_socket_mbufs(port->xdp->rings);
	return port->negotiated.rx_queues * port->negotiated.rx_descriptors +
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

	/* Set the MTU a second way: some drivers act only on this call, and others lack it. */
	if (result == 0 && mtu > RTE_ETHER_MTU)
		rte_eth_dev_set_mtu(port->ethdev, mtu);
	return result;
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
	for (unsigned queue = 0; result == 0 && queue < all_tx_queues(port); queue++)
		result =
			rte_eth_tx_queue_setup(port->ethdev, queue, port->negotiated.tx_descriptors,
		                               port->pool->socket_id, NULL);
	return result;
}

static void apply_filter(const struct port *port)
{
	if (port->promiscuous || port->filter_is_wrong)
		rte_eth_promiscuous_enable(port->ethdev);
	else
		rte_eth_promiscuous_disable(port->ethdev);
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

int port_start(struct port *port, struct pool_set *pools, unsigned mtu, struct error *error)
{
	struct rte_mempool *pool = pool_get(
		pools, port->node, port->xdp != NULL ? POOL_PAGES : pool_kind_for(mtu), error);
	struct rte_eth_link link;
	int result;

	if (pool == NULL)
		return -ENOMEM;
	if (port->xdp != NULL)
		return start_xdp(port, pool, error);
	port_stop(port);
	port->pool = pool;
	mtu = RTE_MAX(mtu, RTE_MIN((unsigned)RTE_ETHER_MTU, port->negotiated.max_mtu));
	result = bring_up(port, mtu, error);
	if (result != 0 && port->has_interrupts) {
		port->has_interrupts = false;
		result = bring_up(port, mtu, error);
	}
	if (result != 0)
		return result;

	port->started = true;
	if (port->quirks->sends_pause_frames)
		stop_pause_frames(port);
	/* Neighbour discovery and OSPF are multicast, which NICs filter unless told not to. */
	if (rte_eth_allmulticast_enable(port->ethdev) != 0)
		port->filter_is_wrong = true;
	apply_filter(port);
	read_link(port, &link);
	port->mtu = mtu;
	port->running = true;
	return 0;
}

void port_set_mac(struct port *port, const uint8_t mac[MAC_BYTES])
{
	struct rte_ether_addr address;

	if (memcmp(port->mac, mac, MAC_BYTES) == 0)
		return;
	memcpy(port->mac, mac, MAC_BYTES);
	memcpy(address.addr_bytes, mac, MAC_BYTES);
	if (port->xdp == NULL && port->tap_peer[0] == '\0' &&
	    rte_eth_dev_default_mac_addr_set(port->ethdev, &address) != 0) {
		port->filter_is_wrong = true;
		apply_filter(port);
	}
}

void port_set_promiscuous(struct port *port, bool promiscuous)
{
	if (port->xdp != NULL || port->promiscuous == promiscuous)
		return;
	port->promiscuous = promiscuous;
	apply_filter(port);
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

struct device_counters port_device_counters(const struct port *port)
{
	unsigned crc = port->quirks->counts_crc ? RTE_ETHER_CRC_LEN : 0;
	struct rte_eth_stats device = {0};

	if (port->xdp != NULL)
		device = af_xdp_stats(port->xdp);
	else
		rte_eth_stats_get(port->ethdev, &device);
	if (port->quirks->drops_by_queue)
		device.imissed += queue_drops_sum(port->ethdev, port->negotiated.rx_queues);
	return (struct device_counters){
		.missed = device.imissed,
		.rx_errors = device.ierrors,
		.tx_errors = device.oerrors,
		.rx_bytes = device.ibytes - RTE_MIN(crc * device.ipackets, device.ibytes),
		.tx_bytes = device.obytes - RTE_MIN(crc * device.opackets, device.obytes),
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
