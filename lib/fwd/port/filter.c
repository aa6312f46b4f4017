#include <string.h>

#include <rte_errno.h>

#include "fwd/base/clock.h"
#include "fwd/base/log.h"
#include "fwd/port/port.h"

#define RETRY_PAUSE (2 * NANOSECONDS_PER_SECOND)

static void give_mac(struct port *port)
{
	struct rte_ether_addr address;

	memcpy(address.addr_bytes, port->mac, MAC_BYTES);
	if (port->tap_peer[0] == '\0' &&
	    rte_eth_dev_default_mac_addr_set(port->ethdev, &address) != 0)
		port->filter.takes_everything = port->filter.mode_is_new = true;
}

static void give_mode(const struct port *port)
{
	if (port->filter.promiscuous || port->filter.takes_everything ||
	    port->quirks->promiscuous_for_vlans)
		rte_eth_promiscuous_enable(port->ethdev);
	else
		rte_eth_promiscuous_disable(port->ethdev);
}

static size_t groups_that_fit(const struct port *port, size_t count)
{
	return RTE_MIN(count, RTE_MIN(port->quirks->multicast_slots, (unsigned)FILTER_GROUPS_MAX));
}

static void give_groups(struct port *port)
{
	struct port_filter *filter = &port->filter;
	size_t count = groups_that_fit(port, filter->group_count);
	bool is_refused = rte_eth_dev_set_mc_addr_list(port->ethdev, filter->groups, count) != 0;
	bool is_short = is_refused || count < filter->group_count;

	filter->has_refused_groups = is_refused;
	if (is_short && !filter->has_warned_of_groups)
		log_warning("%s: the device does not take all %zu multicast groups of its twin, so "
		            "IPv6 neighbours or routing protocols may go unheard\n"
		            "  on its host, run: ip link set PF vf NUMBER trust on",
		            port->name, filter->group_count);
	filter->has_warned_of_groups = is_short;
}

static void give_vlans(struct port *port, bool retries)
{
	struct port_filter *filter = &port->filter;

	for (unsigned word = 0; word < RTE_DIM(filter->vlans.words); word++) {
		const uint64_t wanted = filter->vlans.words[word];
		const uint64_t refused = filter->refused_vlans.words[word] & wanted;
		uint64_t left =
			(wanted ^ filter->given_vlans.words[word]) | (retries ? refused : 0);

		filter->refused_vlans.words[word] = refused & ~left;
		for (; left != 0; left &= left - 1) {
			unsigned bit = __builtin_ctzll(left), id = 64 * word + bit;
			bool on = wanted >> bit & 1;
			int result = rte_eth_dev_vlan_filter(port->ethdev, id, on);

			if (result == 0 || !on)
				continue;
			filter->refused_vlans.words[word] |= UINT64_C(1) << bit;
			if (!(refused >> bit & 1))
				log_warning(
					"%s: the device refuses VLAN %u: %s\n"
					"  on its host, run: ip link set PF vf NUMBER vlan 0 trust on",
					port->name, id, rte_strerror(-result));
		}
	}
	filter->given_vlans = filter->vlans;
}

void port_update_filter(struct port *port)
{
	struct port_filter *filter = &port->filter;
	const bool retries = clock_now() >= filter->retry_at;

	if (port->xdp != NULL || !port_answers(port) || !port->started)
		return;
	if (filter->mac_is_new)
		give_mac(port);
	if (filter->mode_is_new)
		give_mode(port);
	if (filter->groups_are_new || (retries && filter->has_refused_groups))
		give_groups(port);
	give_vlans(port, retries);
	if (retries)
		filter->retry_at = clock_now() + RETRY_PAUSE;
	filter->mac_is_new = filter->mode_is_new = filter->groups_are_new = false;
}

void port_restore_filter(struct port *port)
{
	struct port_filter *filter = &port->filter;
	struct rte_ether_addr address;

	/* A reset gives a NIC its own MAC again. */
	if (!port->is_virtual && rte_eth_macaddr_get(port->ethdev, &address) == 0)
		filter->mac_is_new = memcmp(address.addr_bytes, port->mac, MAC_BYTES) != 0;
	/* Neighbour discovery and OSPF are multicast, which NICs filter unless told not to. */
	if (rte_eth_allmulticast_enable(port->ethdev) != 0)
		filter->takes_everything = true;
	filter->mode_is_new = true;
	filter->groups_are_new = filter->group_count > 0;
	filter->given_vlans = (struct vlan_set){0};
	port_update_filter(port);
}

void port_set_mac(struct port *port, const uint8_t mac[MAC_BYTES])
{
	if (memcmp(port->mac, mac, MAC_BYTES) == 0)
		return;
	memcpy(port->mac, mac, MAC_BYTES);
	port->filter.mac_is_new = true;
	port_update_filter(port);
}

void port_set_promiscuous(struct port *port, bool promiscuous)
{
	if (port->filter.promiscuous == promiscuous)
		return;
	port->filter.promiscuous = promiscuous;
	port->filter.mode_is_new = true;
	port_update_filter(port);
}

void port_set_groups(struct port *port, const struct rte_ether_addr *groups, size_t count)
{
	struct port_filter *filter = &port->filter;
	size_t kept = groups_that_fit(port, count);

	filter->groups_are_new |= count != filter->group_count;
	filter->group_count = count;
	for (size_t i = 0; i < kept; i++) {
		filter->groups_are_new |= !rte_is_same_ether_addr(&filter->groups[i], &groups[i]);
		filter->groups[i] = groups[i];
	}
	port_update_filter(port);
}

void port_set_vlans(struct port *port, const struct vlan_set *vlans)
{
	port->filter.vlans = *vlans;
	port_update_filter(port);
}
