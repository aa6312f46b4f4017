/* Reads extended statistics: since DPDK 25.11, the basic ones have no counts by queue. */
#include "fwd/port/queue_drops.h"

#include <stdio.h>

#include <rte_ethdev.h>

#include "fwd/base/dpdk_versions.h"

void queue_drops_map(uint16_t ethdev, unsigned queue)
{
	DPDK_DEPRECATED(rte_eth_dev_set_rx_queue_stats_mapping(ethdev, queue, queue));
}

uint64_t queue_drops_sum(uint16_t ethdev, unsigned rx_queues)
{
	uint64_t ids[RTE_ETHDEV_QUEUE_STAT_CNTRS], drops[RTE_ETHDEV_QUEUE_STAT_CNTRS], sum = 0;
	int count = 0;

	for (unsigned queue = 0; queue < RTE_MIN(rx_queues, RTE_DIM(ids)); queue++) {
		char name[RTE_ETH_XSTATS_NAME_SIZE];

		snprintf(name, sizeof(name), "rx_q%u_errors", queue);
		count += rte_eth_xstats_get_id_by_name(ethdev, name, &ids[count]) == 0;
	}
	if (count > 0)
		count = rte_eth_xstats_get_by_id(ethdev, ids, drops, count);
	for (int i = 0; i < count; i++)
		sum += drops[i];
	return sum;
}
