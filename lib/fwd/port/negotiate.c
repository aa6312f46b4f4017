#include "fwd/port/negotiate.h"

#include <stdio.h>
#include <string.h>

#include "fwd/bounds.h"

static const uint64_t wanted_rss = RTE_ETH_RSS_IP | RTE_ETH_RSS_TCP | RTE_ETH_RSS_UDP;

static void announce(struct port_terms *terms, const char *key, unsigned asked, unsigned given,
                     const char *why)
{
	size_t used = strlen(terms->adjustments);

	if (asked != given)
		snprintf(terms->adjustments + used, sizeof(terms->adjustments) - used,
		         "%s%s is %u, not %u (%s)", used > 0 ? "; " : "", key, given, asked, why);
}

static uint16_t fit_ring(struct port_terms *terms, const char *key, unsigned asked,
                         const struct rte_eth_desc_lim *limits)
{
	unsigned step = RTE_MAX(limits->nb_align, 1);
	unsigned most = limits->nb_max != 0 ? limits->nb_max : UINT16_MAX;
	/* Drivers refill and free in batches of up to 32, and need room for two. */
	unsigned least = RTE_MIN(RTE_MAX(limits->nb_min, 64u), most);
	unsigned given = (RTE_MAX(asked, least) + step - 1) / step * step;
	char why[64];

	given = RTE_MIN(given, most / step * step);
	snprintf(why, sizeof(why), "the port takes %u to %u, in steps of %u", least, most, step);
	announce(terms, key, asked, given, why);
	return given;
}

static void fit_queues(const struct port_request *request, const struct rte_eth_dev_info *device,
                       struct port_terms *terms)
{
	bool has_rss = (device->flow_type_rss_offloads & wanted_rss) != 0;
	bool spreads = has_rss || (request->is_virtual && request->rx_queues != 0);
	/* A queue that is not known to work may lose everything, as the 82540EM's second does. */
	bool paired = !has_rss || strcmp(device->driver_name, "net_tap") == 0;
	unsigned asked = request->rx_queues != 0 ? request->rx_queues : request->workers;
	unsigned most = spreads ? RTE_MIN(device->max_rx_queues, RX_QUEUES_MAX) : 1;

	terms->rx_queues = RTE_MAX(RTE_MIN(asked, most), 1u);
	terms->tx_queues = RTE_MIN(paired ? terms->rx_queues : request->workers,
	                           RTE_MAX(device->max_tx_queues, 1u));
	terms->rss_types = terms->rx_queues > 1 ? device->flow_type_rss_offloads & wanted_rss : 0;
	if (request->rx_queues != 0)
		announce(terms, "rx_queues", asked, terms->rx_queues,
		         spreads ? "the port has no more" : "the port has no RSS");
}

/* Some drivers leave max_mtu at 65535, and then only max_rx_pktlen tells the truth. */
static unsigned max_mtu_of(const struct rte_eth_dev_info *device)
{
	unsigned overhead = RTE_ETHER_HDR_LEN + RTE_ETHER_CRC_LEN;
	unsigned by_frame = RTE_MAX(device->max_rx_pktlen, overhead + RTE_ETHER_MTU) - overhead;

	return RTE_MIN(RTE_MIN(by_frame, (unsigned)device->max_mtu), (unsigned)MTU_MAX);
}

int port_negotiate(const struct port_request *request, const struct rte_eth_dev_info *device,
                   struct port_terms *terms, struct error *error)
{
	*terms = (struct port_terms){.max_mtu = max_mtu_of(device)};
	if (request->mtu > terms->max_mtu)
		return error_set(
			error, ERANGE,
			"its driver, %s, cannot carry an MTU of %u\n  set mtu to %u or less",
			device->driver_name, request->mtu, terms->max_mtu);
	fit_queues(request, device, terms);
	terms->rx_descriptors =
		fit_ring(terms, "rx_descriptors", request->rx_descriptors, &device->rx_desc_lim);
	terms->tx_descriptors =
		fit_ring(terms, "tx_descriptors", request->tx_descriptors, &device->tx_desc_lim);
	return 0;
}
