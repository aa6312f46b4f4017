/* The calls that set a port up, with the checks of the ethdev layer and of the driver. */
#include <dlfcn.h>
#include <sys/eventfd.h>

#include "model.h"

enum {
	INTERRUPT_QUEUES_MAX = 15,
};

static const uint64_t rss_types =
	RTE_ETH_RSS_IPV4 | RTE_ETH_RSS_NONFRAG_IPV4_TCP | RTE_ETH_RSS_NONFRAG_IPV4_UDP |
	RTE_ETH_RSS_IPV6 | RTE_ETH_RSS_NONFRAG_IPV6_TCP | RTE_ETH_RSS_NONFRAG_IPV6_UDP |
	RTE_ETH_RSS_IPV6_EX | RTE_ETH_RSS_IPV6_TCP_EX | RTE_ETH_RSS_IPV6_UDP_EX;
static const uint64_t rx_offloads = RTE_ETH_RX_OFFLOAD_CHECKSUM | RTE_ETH_RX_OFFLOAD_SCATTER |
                                    RTE_ETH_RX_OFFLOAD_RSS_HASH | RTE_ETH_RX_OFFLOAD_TCP_LRO |
                                    RTE_ETH_RX_OFFLOAD_VLAN_FILTER;
static const uint64_t tx_offloads = RTE_ETH_TX_OFFLOAD_IPV4_CKSUM | RTE_ETH_TX_OFFLOAD_TCP_CKSUM |
                                    RTE_ETH_TX_OFFLOAD_UDP_CKSUM | RTE_ETH_TX_OFFLOAD_TCP_TSO |
                                    RTE_ETH_TX_OFFLOAD_MULTI_SEGS;

struct nic nics[NICS_MAX];
static unsigned nic_count;

/* The real EAL is left no PCI device to look for. */
int rte_eal_init(int argc, char **argv)
{
	int (*real)(int, char **) = dlsym(RTLD_NEXT, "rte_eal_init");

	for (int i = 1; i + 1 < argc && nic_count < NICS_MAX; i++) {
		struct nic *nic = &nics[nic_count];

		if (strcmp(argv[i], "--allow") != 0)
			continue;
		*nic = (struct nic){.id = nic_count,
		                    .driver = driver_chosen(),
		                    .own_mac = {{0x02, 0x82, 0x59, 0x90, 0, nic_count}},
		                    .lock = PTHREAD_MUTEX_INITIALIZER};
		nic->mac = nic->own_mac;
		snprintf(nic->address, sizeof(nic->address), "%s", argv[i + 1]);
		argv[i] = argv[i + 1] = "--no-pci";
		nic_count++;
	}
	return real(argc, argv);
}

int rte_eth_dev_get_port_by_name(const char *name, uint16_t *port)
{
	for (*port = 0; *port < nic_count; ++*port) {
		if (strcmp(nics[*port].address, name) != 0)
			continue;
		wire_plug(&nics[*port]);
		return 0;
	}
	return -ENODEV;
}

int rte_eth_dev_info_get(uint16_t port, struct rte_eth_dev_info *info)
{
	*info = (struct rte_eth_dev_info){
		.driver_name = nics[port].driver->name,
		.min_mtu = RTE_ETHER_MIN_MTU,
		.max_mtu = FRAME_MAX - OVERHEAD,
		.max_rx_pktlen = FRAME_MAX,
		.speed_capa = RTE_ETH_LINK_SPEED_1G | RTE_ETH_LINK_SPEED_10G,
		.max_rx_queues = 128,
		.max_tx_queues = QUEUES_MAX,
		.rx_offload_capa = rx_offloads,
		.tx_offload_capa = tx_offloads,
		.reta_size = RTE_ETH_RSS_RETA_SIZE_128,
		.flow_type_rss_offloads = rss_types,
		.default_rxconf.rx_free_thresh = BATCH,
		.default_txconf = {.tx_rs_thresh = BATCH, .tx_free_thresh = BATCH},
		.rx_desc_lim = {.nb_max = RING_MAX, .nb_min = RING_MIN, .nb_align = 8},
		.tx_desc_lim = {.nb_max = RING_MAX, .nb_min = RING_MIN, .nb_align = 8},
	};
	return 0;
}

int rte_eth_dev_socket_id(uint16_t port __rte_unused)
{
	return 0;
}

int rte_eth_dev_configure(uint16_t port, uint16_t rx_count, uint16_t tx_count,
                          const struct rte_eth_conf *conf)
{
	struct nic *nic = &nics[port];

	if (nic->started)
		return -EBUSY;
	if (rx_count > QUEUES_MAX || tx_count > QUEUES_MAX ||
	    conf->rxmode.mtu > FRAME_MAX - OVERHEAD ||
	    (conf->rx_adv_conf.rss_conf.rss_hf & ~rss_types) != 0 ||
	    (conf->rxmode.offloads & ~rx_offloads) != 0 ||
	    (conf->txmode.offloads & ~tx_offloads) != 0)
		return -EINVAL;
	DEMAND(conf->txmode.offloads == 0, "any transmit offload turns vector transmit off");
	DEMAND((conf->rxmode.offloads & RTE_ETH_RX_OFFLOAD_TCP_LRO) == 0,
	       "LRO merges a router's transit");
	DEMAND(rx_count <= 16, "RSS reaches only 16 queues");
	nic->conf = *conf;
	nic->rx_count = rx_count;
	nic->tx_count = tx_count;
	return LOCKED(port, nic->mtu = conf->rxmode.mtu != 0 ? conf->rxmode.mtu : RTE_ETHER_MTU);
}

static bool fits_buffers(const struct nic *nic, unsigned mtu)
{
	unsigned room = rte_pktmbuf_data_room_size(nic->rx[0]->pool) - RTE_PKTMBUF_HEADROOM;

	return mtu + OVERHEAD + 2 * RTE_VLAN_HLEN <= RTE_ALIGN_FLOOR(room, 1024);
}

int rte_eth_dev_set_mtu(uint16_t port, uint16_t mtu)
{
	if (mtu > FRAME_MAX - OVERHEAD || (nics[port].started && !fits_buffers(&nics[port], mtu)))
		return -EINVAL;
	return LOCKED(port, nics[port].mtu = mtu);
}

/* The physical functions of Intel's older chips, unless they are told to drop. */
static bool waits_for_a_full_queue(const struct nic *nic)
{
	return nic->driver->sends_pause_frames || strcmp(nic->driver->name, "net_ixgbe") == 0;
}

static int set_up_ring(struct nic *nic, struct ring **ring, unsigned size, unsigned step)
{
	if (nic->started)
		return -EBUSY;
	if (size < RING_MIN || size > RING_MAX || size % step != 0)
		return -EINVAL;
	free(*ring);
	*ring = calloc(1, sizeof(**ring));
	if (*ring == NULL)
		return -ENOMEM;
	(*ring)->nic = nic;
	(*ring)->size = size;
	return 0;
}

int rte_eth_rx_queue_setup(uint16_t port, uint16_t queue, uint16_t size, unsigned node __rte_unused,
                           const struct rte_eth_rxconf *conf, struct rte_mempool *pool)
{
	struct nic *nic = &nics[port];
	int result = queue < nic->rx_count ? set_up_ring(nic, &nic->rx[queue], size, 8) : -EINVAL;

	if (result != 0)
		return result;
	DEMAND(rte_is_power_of_2(size), "a ring of %u turns vector receive off", size);
	nic->rx[queue]->pool = pool;
	nic->rx[queue]->drops_when_full = conf != NULL && conf->rx_drop_en;
	DEMAND(nic->rx_count == 1 || nic->rx[queue]->drops_when_full ||
	               !waits_for_a_full_queue(nic),
	       "one full queue would stall all");
	return 0;
}

int rte_eth_tx_queue_setup(uint16_t port, uint16_t queue, uint16_t size, unsigned node __rte_unused,
                           const struct rte_eth_txconf *conf)
{
	struct nic *nic = &nics[port];

	DEMAND(conf == NULL || conf->offloads == 0,
	       "any transmit offload turns vector transmit off");
	return queue < nic->tx_count ? set_up_ring(nic, &nic->tx[queue], size, BATCH) : -EINVAL;
}

int rte_eth_dev_start(uint16_t port)
{
	struct nic *nic = &nics[port];

	if (nic->conf.intr_conf.rxq && nic->rx_count > INTERRUPT_QUEUES_MAX) {
		fprintf(stderr, "ixgbe model: too many queues for interrupts\n");
		return -ENOTSUP;
	}
	DEMAND(fits_buffers(nic, nic->mtu),
	       "scatter would make chains, which vector transmit cannot send");
	if (nic->mtu > RTE_ETHER_MTU && switch_is_on(nic, "no_jumbo"))
		return -ENOMEM;
	driver_stall(nic);
	nic->interrupt_mask = UINT16_MAX;
	rings_start(nic);
	driver_start(nic);
	rte_eth_fp_ops[port] = (struct rte_eth_fp_ops){
		.rx_pkt_burst = rings_receive,
		.tx_pkt_burst = rings_transmit,
		.rxq = {(void **)nic->rx, nic->no_callbacks},
		.txq = {(void **)nic->tx, nic->no_callbacks},
	};
	LOCKED(port, nic->started = true);
	wire_set_laser(nic, true);
	return 0;
}

int rte_eth_dev_stop(uint16_t port)
{
	struct nic *nic = &nics[port];

	if (!nic->started)
		return 0;
	wire_set_laser(nic, nic->driver->keeps_link);
	LOCKED(port, nic->started = false);
	driver_stop(nic);
	rings_stop(nic);
	return 0;
}

int rte_eth_dev_close(uint16_t port)
{
	if (nics[port].started)
		return -EINVAL;
	wire_unplug(&nics[port]);
	fprintf(stderr, "ixgbe model: port %u is closed\n", port);
	return 0;
}

int rte_eth_macaddr_get(uint16_t port, struct rte_ether_addr *mac)
{
	return LOCKED(port, *mac = nics[port].mac);
}

int rte_eth_dev_default_mac_addr_set(uint16_t port, struct rte_ether_addr *mac)
{
	return LOCKED(port, nics[port].mac = *mac);
}

int rte_eth_promiscuous_enable(uint16_t port)
{
	if (nics[port].driver->is_untrusted_vf)
		return -ENOTSUP;
	return LOCKED(port, nics[port].promiscuous = true);
}

int rte_eth_promiscuous_disable(uint16_t port)
{
	return LOCKED(port, nics[port].promiscuous = false);
}

int rte_eth_allmulticast_enable(uint16_t port)
{
	return LOCKED(port, nics[port].all_multicast = !nics[port].driver->is_untrusted_vf);
}

int rte_eth_stats_get(uint16_t port, struct rte_eth_stats *stats)
{
	return LOCKED(port, *stats = nics[port].stats);
}

/* By name it knows only the drops of each queue, whose number is their id. */
int rte_eth_xstats_get_id_by_name(uint16_t port, const char *name, uint64_t *id)
{
	for (*id = 0; *id < RTE_MIN(nics[port].rx_count, RTE_DIM(nics->queue_drops)); ++*id) {
		char known[RTE_ETH_XSTATS_NAME_SIZE];

		snprintf(known, sizeof(known), "rx_q%" PRIu64 "_errors", *id);
		if (strcmp(name, known) == 0)
			return 0;
	}
	return -EINVAL;
}

int rte_eth_xstats_get_by_id(uint16_t port, const uint64_t *ids, uint64_t *values, unsigned count)
{
	for (unsigned i = 0; i < count; i++)
		(void)LOCKED(port, values[i] = nics[port].queue_drops[ids[i]]);
	return count;
}

int rte_eth_link_get(uint16_t port __rte_unused, struct rte_eth_link *link __rte_unused)
{
	DEMAND(false, "asking for the link in this way can wait for 9 s");
}

int rte_eth_link_get_nowait(uint16_t port, struct rte_eth_link *link)
{
	DEMAND(rte_lcore_id() == rte_get_main_lcore(), "a worker asked for the link");
	DEMAND(nics[port].started, "asking a stopped port for its link sets the link up again");
	LOCKED(port, *link = (struct rte_eth_link){0});
	if (wire_has_light(&nics[port]))
		*link = (struct rte_eth_link){.link_speed = RTE_ETH_SPEED_NUM_10G,
		                              .link_duplex = RTE_ETH_LINK_FULL_DUPLEX,
		                              .link_autoneg = RTE_ETH_LINK_AUTONEG,
		                              .link_status = RTE_ETH_LINK_UP};
	return 0;
}

static void acknowledge(int fd, void *context __rte_unused)
{
	eventfd_t count;

	eventfd_read(fd, &count);
}

int rte_eth_dev_rx_intr_ctl_q(uint16_t port, uint16_t queue, int epoll_fd, int operation,
                              void *data)
{
	struct ring *ring = nics[port].rx[queue];

	if (!nics[port].conf.intr_conf.rxq || !nics[port].started ||
	    operation != RTE_INTR_EVENT_ADD)
		return -EPERM;
	ring->interrupt.epdata =
		(struct rte_epoll_data){EPOLLIN | EPOLLET, data, acknowledge, NULL};
	return rte_epoll_ctl(epoll_fd, EPOLL_CTL_ADD, ring->interrupt_fd, &ring->interrupt);
}

/* These two change bit `queue` of the mask, but that queue interrupts on vector `queue` + 1. */
int rte_eth_dev_rx_intr_enable(uint16_t port, uint16_t queue)
{
	nics[port].rx[queue]->interrupt_armed = true;
	nics[port].interrupt_mask |= 1 << queue;
	return 0;
}

int rte_eth_dev_rx_intr_disable(uint16_t port, uint16_t queue)
{
	nics[port].rx[queue]->interrupt_armed = false;
	nics[port].interrupt_mask &= ~(1 << queue);
	return 0;
}
