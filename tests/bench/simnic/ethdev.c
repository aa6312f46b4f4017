/*
 * A simulated NIC, for comparing unmodified DPDK programs on a machine that has no real one.
 *
 * Preloaded, it stands between the program and ethdev, and takes over ports 0 and 1, which should
 * be net_null. To the program they look like ixgbe in vector mode: packet type, checksum and RSS
 * flags are set, and a request is rounded down to a multiple of 4 and capped at 32. There is no
 * PCIe and no DMA, and the simulation runs on the program's own core.
 *
 * With `watch_only`, the ports keep their drivers, and their packets are only counted and sampled.
 */
#include <dlfcn.h>

#include <rte_cycles.h>

#include "queue.h"

#define REAL(function) ((__typeof__(&(function)))dlsym(RTLD_NEXT, #function))

struct port {
	struct rx_queue rx[QUEUES];
	struct tx_queue tx[QUEUES];
	void *rx_data[QUEUES], *tx_data[QUEUES];
};

/* The functions below have DPDK's signatures, which leave no other place for state. */
static struct {
	volatile struct panel *panel;
	struct traffic traffic;
	struct port ports[PORTS];
} nic;

static bool is_simulated(uint16_t port)
{
	if (nic.panel == NULL) {
		nic.panel = map_panel();
		nic.traffic = map_traffic();
	}
	return port < PORTS && !nic.panel->watch_only;
}

static uint32_t ring_size(uint16_t descriptors)
{
	return descriptors == 0 ? 512 : RTE_MAX(2 * BATCH, RTE_MIN(descriptors, RING_MAX));
}

int rte_eth_dev_info_get(uint16_t port_id, struct rte_eth_dev_info *dev_info)
{
	int result = REAL(rte_eth_dev_info_get)(port_id, dev_info);

	if (result == 0 && is_simulated(port_id)) {
		dev_info->max_rx_queues = dev_info->max_tx_queues = QUEUES;
		dev_info->rx_desc_lim.nb_max = dev_info->tx_desc_lim.nb_max = RING_MAX;
		dev_info->rx_offload_capa |=
			RTE_ETH_RX_OFFLOAD_CHECKSUM | RTE_ETH_RX_OFFLOAD_RSS_HASH;
	}
	return result;
}

int rte_eth_dev_get_supported_ptypes(uint16_t port_id, uint32_t ptype_mask, uint32_t *ptypes,
                                     int num)
{
	static const uint32_t known[] = {RTE_PTYPE_L2_ETHER,    RTE_PTYPE_L3_IPV4,
	                                 RTE_PTYPE_L3_IPV4_EXT, RTE_PTYPE_L3_IPV6,
	                                 RTE_PTYPE_L4_TCP,      RTE_PTYPE_L4_UDP};
	int count = 0;

	if (!is_simulated(port_id))
		return REAL(rte_eth_dev_get_supported_ptypes)(port_id, ptype_mask, ptypes, num);
	for (size_t i = 0; i < RTE_DIM(known); i++) {
		if ((known[i] & ptype_mask) != 0 && count++ < num)
			ptypes[count - 1] = known[i];
	}
	return count;
}

int rte_eth_rx_queue_setup(uint16_t port_id, uint16_t rx_queue_id, uint16_t nb_rx_desc,
                           unsigned socket_id, const struct rte_eth_rxconf *rx_conf,
                           struct rte_mempool *mb_pool)
{
	if (is_simulated(port_id) && rx_queue_id < QUEUES) {
		nic.ports[port_id].rx[rx_queue_id].pool = mb_pool;
		nic.ports[port_id].rx[rx_queue_id].ring.size = ring_size(nb_rx_desc);
	}
	return REAL(rte_eth_rx_queue_setup)(port_id, rx_queue_id, nb_rx_desc, socket_id, rx_conf,
	                                    mb_pool);
}

int rte_eth_tx_queue_setup(uint16_t port_id, uint16_t tx_queue_id, uint16_t nb_tx_desc,
                           unsigned socket_id, const struct rte_eth_txconf *tx_conf)
{
	if (is_simulated(port_id) && tx_queue_id < QUEUES)
		nic.ports[port_id].tx[tx_queue_id].ring.size = ring_size(nb_tx_desc);
	return REAL(rte_eth_tx_queue_setup)(port_id, tx_queue_id, nb_tx_desc, socket_id, tx_conf);
}

static uint16_t count_received(uint16_t port __rte_unused, uint16_t queue __rte_unused,
                               struct rte_mbuf **packets __rte_unused, uint16_t count,
                               uint16_t room __rte_unused, void *place)
{
	((struct place *)place)->counters->received += count;
	return count;
}

static void prepare_queues(uint16_t id, const struct rte_eth_dev_info *info)
{
	struct port *port = &nic.ports[id];

	for (unsigned queue = 0; queue < QUEUES; queue++) {
		struct place place = {nic.panel, &nic.panel->counters[id][queue], nic.traffic, id};
		struct rx_queue *rx = &port->rx[queue];
		struct tx_queue *tx = &port->tx[queue];

		if (nic.panel->watch_only && queue < info->nb_rx_queues && rx->place.panel == NULL)
			rte_eth_add_rx_callback(id, queue, count_received, &rx->place);
		rx->place = tx->place = place;
		rx->siblings = info->nb_rx_queues;
		rx->cursor = queue * (nic.traffic.file->flows_per_port / QUEUES);
		port->rx_data[queue] = rx;
		port->tx_data[queue] = tx;
		if (queue < info->nb_tx_queues) {
			tx->driver_burst = rte_eth_fp_ops[id].tx_pkt_burst;
			tx->driver_queue = rte_eth_fp_ops[id].txq.data[queue];
		}
	}
}

int rte_eth_dev_start(uint16_t port_id)
{
	bool simulated = is_simulated(port_id);
	int result = REAL(rte_eth_dev_start)(port_id);
	struct rte_eth_dev_info info;
	struct rte_eth_fp_ops *ops;

	if (result != 0 || port_id >= PORTS)
		return result;
	ops = &rte_eth_fp_ops[port_id];
	if (ops->txq.data == nic.ports[port_id].tx_data)
		return 0;
	result = rte_eth_dev_info_get(port_id, &info);
	if (result != 0)
		return result;
	prepare_queues(port_id, &info);
	nic.panel->cycles_per_second = rte_get_tsc_hz();
	ops->txq.data = nic.ports[port_id].tx_data;
	ops->tx_pkt_burst = simulated ? simulate_transmit : watch_transmit;
	if (simulated) {
		ops->rxq.data = nic.ports[port_id].rx_data;
		ops->rx_pkt_burst = simulate_receive;
	}
	return 0;
}

static void drain(struct ring *ring)
{
	for (; ring->head != ring->tail; ring->head++)
		rte_pktmbuf_free(ring->slots[ring->head % RING_MAX]);
	ring->head = ring->tail = 0;
}

int rte_eth_dev_stop(uint16_t port_id)
{
	int result = REAL(rte_eth_dev_stop)(port_id);

	for (unsigned queue = 0; is_simulated(port_id) && queue < QUEUES; queue++) {
		drain(&nic.ports[port_id].rx[queue].ring);
		drain(&nic.ports[port_id].tx[queue].ring);
	}
	return result;
}

int rte_eth_stats_get(uint16_t port_id, struct rte_eth_stats *stats)
{
	int result = REAL(rte_eth_stats_get)(port_id, stats);
	uint16_t length;

	if (result != 0 || !is_simulated(port_id))
		return result;
	length = frame_length(nic.traffic.file->templates[port_id][nic.traffic.mix == ONLY_IPV6]);
	*stats = (struct rte_eth_stats){0};
	for (unsigned queue = 0; queue < QUEUES; queue++) {
		volatile struct counters *counters = &nic.panel->counters[port_id][queue];

		stats->ipackets += counters->received;
		stats->opackets += counters->sent;
		stats->imissed += counters->missed;
	}
	stats->ibytes = stats->ipackets * length;
	stats->obytes = stats->opackets * length;
	return 0;
}
