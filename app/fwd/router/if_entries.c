#include "router/if_entries.h"

#include <linux/if_link.h>
#include <linux/rtnetlink.h>

#include "fwd/mirror/listing.h"
#include "router/router.h"

/* A counter that is lower than before has been cleared, and has grown from zero. */
static uint64_t growth(uint64_t before, uint64_t now)
{
	return now >= before ? now - before : now;
}

static void add_growth(struct if_traffic *sum, struct if_traffic before, struct if_traffic now)
{
	sum->packets += growth(before.packets, now.packets);
	sum->octets += growth(before.octets, now.octets);
	sum->discards += growth(before.discards, now.discards);
	sum->errors += growth(before.errors, now.errors);
}

static void take_linux_counters(const struct nlmsghdr *message, void *context)
{
	const struct nlattr *attributes[IFLA_STATS_LINK_64 + 1];
	struct if_entry *entry = context;
	struct rtnl_link_stats64 stats;
	const size_t size = offsetof(struct rtnl_link_stats64, rx_compressed);
	const void *payload;

	netlink_attributes(message, sizeof(struct if_stats_msg), attributes, RTE_DIM(attributes));
	payload = netlink_payload(attributes[IFLA_STATS_LINK_64], size);
	if (payload == NULL)
		return;
	memcpy(&stats, payload, size);
	add_growth(&entry->in, (struct if_traffic){0},
	           (struct if_traffic){stats.rx_packets, stats.rx_bytes,
	                               stats.rx_dropped + stats.rx_missed_errors, stats.rx_errors});
	add_growth(&entry->out, (struct if_traffic){0},
	           (struct if_traffic){stats.tx_packets, stats.tx_bytes, stats.tx_dropped,
	                               stats.tx_errors});
}

static void add_linux_counters(struct router *router, struct if_entry *entry)
{
	struct if_stats_msg *request =
		netlink_begin(&router->netlink, RTM_GETSTATS, 0, sizeof(*request));

	request->ifindex = entry->ifindex;
	request->filter_mask = IFLA_STATS_FILTER_BIT(IFLA_STATS_LINK_64);
	netlink_call(&router->netlink, take_linux_counters, entry);
}

static struct if_entry entry_of(const struct link *link)
{
	struct if_entry entry = {.ifindex = link->ifindex,
	                         .mtu = link->mtu,
	                         .is_enabled = link->up,
	                         .is_up = link->up && link->carrier,
	                         .is_promiscuous = link->promiscuous};

	memcpy(entry.name, link->name, sizeof(entry.name));
	memcpy(entry.mac, link->mac, MAC_BYTES);
	return entry;
}

static struct if_entry port_entry(struct router *router, const struct interface_view *view)
{
	struct port *port = &router->ports[view->iface.port];
	struct if_entry entry = entry_of(&view->link);
	struct port_counters counters;
	struct device_counters device;

	/* An XDP port's driver counts all of its frames, and fwd only those that it is sent. */
	if (port->xdp != NULL) {
		entry.is_known_to_linux = true;
		add_linux_counters(router, &entry);
		return entry;
	}
	counters = monitor_port_counters(router, view->iface.port);
	device = port_device_counters(port);
	entry.megabits = entry.is_up ? port->megabits : 0;
	entry.in = (struct if_traffic){counters.received, device.rx_bytes, device.missed,
	                               device.rx_errors};
	for (int class = 0; class < PUNT_CLASSES; class ++)
		entry.in.discards += counters.reasons[punt_classes[class].excess];
	entry.out = (struct if_traffic){
		counters.sent, device.tx_bytes,
		counters.reasons[DROP_TX_FULL] + counters.reasons[DROP_NO_MBUF], device.tx_errors};
	return entry;
}

static struct if_entry bond_entry(struct router *router, const struct interface_view *view,
                                  const struct if_entry ports[PORTS_MAX])
{
	struct bond_history *history = &router->exports.bond_history;
	struct if_entry *kept = &history->bonds[view->iface.port - PORTS_MAX];
	struct if_entry entry = entry_of(&view->link);

	if (kept->ifindex == entry.ifindex) {
		entry.in = kept->in;
		entry.out = kept->out;
	}
	entry.is_known_to_linux = true;
	for (unsigned port = 0; port < router->config->port_count; port++) {
		if (router->views[port].link.master != view->link.ifindex)
			continue;
		add_growth(&entry.in, history->ports[port].in, ports[port].in);
		add_growth(&entry.out, history->ports[port].out, ports[port].out);
		entry.megabits += view->iface.members >> port & 1 ? ports[port].megabits : 0;
		entry.is_known_to_linux &= ports[port].is_known_to_linux;
	}
	*kept = entry;
	return entry;
}

/* A VLAN or a macvlan, with the port or bond at the bottom. */
static struct if_entry stacked_entry(struct router *router, const struct interface_view *view,
                                     const struct if_entry *bottom)
{
	const struct iface_totals totals =
		iface_totals(&router->fib->ifaces, iface_id_of(&view->iface));
	struct if_entry entry = entry_of(&view->link);

	entry.megabits = bottom->megabits;
	entry.in = (struct if_traffic){.packets = totals.received, .octets = totals.received_bytes};
	entry.out = (struct if_traffic){.packets = totals.sent, .octets = totals.sent_bytes};
	/* On an XDP port, Linux's own traffic does not pass through fwd. */
	if (bottom->is_known_to_linux)
		add_linux_counters(router, &entry);
	return entry;
}

static void read_logical_ports(struct router *router, const struct interface_table *table,
                               struct if_entry logical[LOGICAL_PORTS])
{
	for (const struct interface_view *view = NULL;
	     (view = interface_next(table, view, INTERFACE_TWIN)) != NULL;)
		logical[view->iface.port] = port_entry(router, view);
	for (const struct interface_view *view = NULL;
	     (view = interface_next(table, view, INTERFACE_BOND)) != NULL;)
		logical[view->iface.port] = bond_entry(router, view, logical);
	memcpy(router->exports.bond_history.ports, logical, PORTS_MAX * sizeof(*logical));
}

bool if_entries_list(struct router *router, struct if_entries *entries)
{
	const struct interface_table *table = mirror_interfaces(router->mirror);
	struct if_entry logical[LOGICAL_PORTS] = {0};

	*entries = (struct if_entries){0};
	read_logical_ports(router, table, logical);
	for (size_t i = 0; i < table->count; i++) {
		const struct interface_view *view = &table->sorted[i];
		struct if_entry entry;

		if (view->kind == INTERFACE_VRF || !view->link.exists)
			continue;
		entry = logical[view->iface.port];
		if (view->kind == INTERFACE_VLAN || view->kind == INTERFACE_MACVLAN)
			entry = stacked_entry(router, view, &logical[view->iface.port]);
		if (!array_push(&entries->list, entry))
			return false;
	}
	return true;
}
