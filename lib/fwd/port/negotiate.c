#include "fwd/port/negotiate.h"

#include <stdio.h>
#include <string.h>

#include "fwd/base/bounds.h"
#include "fwd/port/quirks.h"
#include "fwd/port/xdp/nic.h"

static const uint64_t wanted_rss = RTE_ETH_RSS_IP | RTE_ETH_RSS_TCP | RTE_ETH_RSS_UDP;

static void announce(struct port_negotiated *negotiated, const char *key, unsigned asked,
                     unsigned given, const char *why)
{
	size_t used = strlen(negotiated->adjustments);

	if (asked != given)
		snprintf(negotiated->adjustments + used, sizeof(negotiated->adjustments) - used,
		         "%s%s is %u, not %u (%s)", used > 0 ? "; " : "", key, given, asked, why);
}

static uint16_t fit_ring(struct port_negotiated *negotiated, const char *key, unsigned asked,
                         const struct rte_eth_desc_lim *limits, unsigned step, bool power_of_two)
{
	unsigned most = limits->nb_max != 0 ? limits->nb_max : UINT16_MAX;
	/* Drivers refill and free in batches of up to 32, and need room for two. */
	unsigned least = RTE_MIN(RTE_MAX(limits->nb_min, 64u), most);
	unsigned given = RTE_MAX(asked, least);
	char why[64];

	step = RTE_MAX(RTE_MAX(step, limits->nb_align), 1u);
	if (power_of_two) {
		given = RTE_MIN(rte_align32pow2(given), rte_align32prevpow2(most));
		snprintf(why, sizeof(why), "the port takes a power of two from %u to %u", least,
		         most);
	} else {
		given = RTE_MIN(RTE_ALIGN_MUL_CEIL(given, step), most / step * step);
		snprintf(why, sizeof(why), "the port takes %u to %u, in steps of %u", least, most,
		         step);
	}
	announce(negotiated, key, asked, given, why);
	return given;
}

static unsigned rss_reach(const struct rte_eth_dev_info *device, const struct quirks *quirks)
{
	unsigned most = RTE_MIN(device->max_rx_queues, RX_QUEUES_MAX);

	if (quirks->small_table_reach != 0 && device->reta_size <= RTE_ETH_RSS_RETA_SIZE_128)
		return RTE_MIN(most, quirks->small_table_reach);
	return most;
}

static void fit_queues(const struct port_request *request, const struct rte_eth_dev_info *device,
                       const struct quirks *quirks, struct port_negotiated *negotiated)
{
	bool has_rss = (device->flow_type_rss_offloads & wanted_rss) != 0;
	bool spreads = has_rss || quirks->spreads_without_rss ||
	               (request->is_virtual && request->rx_queues != 0);
	/* Without RSS, use queues only in pairs: a lone one may lose all, as the 82540EM's does. */
	bool paired = !has_rss || quirks->queues_in_pairs;
	unsigned asked = request->rx_queues != 0 ? request->rx_queues : request->workers;
	unsigned most = spreads ? rss_reach(device, quirks) : 1;

	negotiated->rx_queues = RTE_MAX(RTE_MIN(asked, most), 1u);
	negotiated->tx_queues = RTE_MIN(paired ? negotiated->rx_queues : request->workers,
	                                RTE_MAX(device->max_tx_queues, 1u));
	if (quirks->queues_power_of_two) {
		negotiated->rx_queues = rte_align32prevpow2(negotiated->rx_queues);
		negotiated->tx_queues = rte_align32prevpow2(negotiated->tx_queues);
	}
	negotiated->has_linux_queue = quirks->has_spare_tx_queues && !paired &&
	                              negotiated->tx_queues < device->max_tx_queues;
	negotiated->rss_types =
		negotiated->rx_queues > 1 ? device->flow_type_rss_offloads & wanted_rss : 0;
	if (request->rx_queues != 0)
		announce(negotiated, "rx_queues", asked, negotiated->rx_queues,
		         !spreads                       ? "the port has no RSS"
		         : negotiated->rx_queues < most ? "the port takes a power of two"
		                                        : "the port has no more");
}

/* Some drivers leave max_mtu at 65535, and then only max_rx_pktlen tells the truth. */
static unsigned max_mtu_of(const struct rte_eth_dev_info *device)
{
	unsigned overhead = RTE_ETHER_HDR_LEN + RTE_VLAN_HLEN + RTE_ETHER_CRC_LEN;
	unsigned by_frame = RTE_MAX(device->max_rx_pktlen, overhead + RTE_ETHER_MTU) - overhead;

	return RTE_MIN(RTE_MIN(by_frame, (unsigned)device->max_mtu), (unsigned)MTU_MAX);
}

static uint32_t top_megabits(uint32_t capabilities)
{
	static const uint32_t speeds[] = {
		RTE_ETH_SPEED_NUM_200G, RTE_ETH_SPEED_NUM_100G, RTE_ETH_SPEED_NUM_56G,
		RTE_ETH_SPEED_NUM_50G,  RTE_ETH_SPEED_NUM_40G,  RTE_ETH_SPEED_NUM_25G,
		RTE_ETH_SPEED_NUM_20G,  RTE_ETH_SPEED_NUM_10G,  RTE_ETH_SPEED_NUM_5G,
		RTE_ETH_SPEED_NUM_2_5G, RTE_ETH_SPEED_NUM_1G,   RTE_ETH_SPEED_NUM_100M,
	};

	for (size_t i = 0; i < RTE_DIM(speeds); i++) {
		if (capabilities & rte_eth_speed_bitflag(speeds[i], RTE_ETH_LINK_FULL_DUPLEX))
			return speeds[i];
	}
	return 0;
}

int port_negotiate(const struct port_request *request, const struct rte_eth_dev_info *device,
                   struct port_negotiated *negotiated, struct error *error)
{
	const struct quirks *quirks = quirks_of(device->driver_name);

	*negotiated = (struct port_negotiated){.max_mtu = max_mtu_of(device),
	                                       .top_megabits = top_megabits(device->speed_capa)};
	if (request->mtu > negotiated->max_mtu)
		return error_set(
			error, ERANGE,
			"its driver, %s, cannot carry an MTU of %u\n  set mtu to %u or less",
			device->driver_name, request->mtu, negotiated->max_mtu);
	if (!quirks->checks_in_software)
		negotiated->rx_offloads = device->rx_offload_capa & RTE_ETH_RX_OFFLOAD_IPV4_CKSUM;
	if (quirks->judges_transport)
		negotiated->rx_offloads |= device->rx_offload_capa & (RTE_ETH_RX_OFFLOAD_TCP_CKSUM |
		                                                      RTE_ETH_RX_OFFLOAD_UDP_CKSUM);
	if (quirks->filters_vlans)
		negotiated->rx_offloads |= device->rx_offload_capa & RTE_ETH_RX_OFFLOAD_VLAN_FILTER;
	fit_queues(request, device, quirks, negotiated);
	negotiated->rx_descriptors =
		fit_ring(negotiated, "rx_descriptors", request->rx_descriptors,
	                 &device->rx_desc_lim, quirks->rx_ring_step, quirks->rx_ring_power_of_two);
	negotiated->tx_descriptors =
		fit_ring(negotiated, "tx_descriptors", request->tx_descriptors,
	                 &device->tx_desc_lim, quirks->tx_ring_step, quirks->tx_ring_power_of_two);
	return 0;
}

void port_negotiate_xdp(const struct port_request *request, unsigned queues,
                        struct port_negotiated *negotiated)
{
	const struct rte_eth_desc_lim ring = {.nb_max = 4096};

	*negotiated = (struct port_negotiated){
		.rx_queues = queues, .tx_queues = queues, .max_mtu = XDP_MTU_MAX};
	if (request->rx_queues != 0)
		announce(negotiated, "rx_queues", request->rx_queues, queues,
		         "it is the interface's own; ethtool -L changes it");
	negotiated->rx_descriptors =
		fit_ring(negotiated, "rx_descriptors", request->rx_descriptors, &ring, 1, true);
	negotiated->tx_descriptors =
		fit_ring(negotiated, "tx_descriptors", request->tx_descriptors, &ring, 1, true);
}

uint32_t port_fastest_megabits(const struct port_negotiated *negotiated,
                               const struct rte_eth_link *link)
{
	bool is_known =
		link != NULL && link->link_status && link->link_speed != RTE_ETH_SPEED_NUM_UNKNOWN;

	return RTE_MAX(negotiated->top_megabits, is_known ? link->link_speed : 0);
}
