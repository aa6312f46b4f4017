#include "router/interface.h"

#include "fwd/base/log.h"
#include "fwd/linux/multicast.h"
#include "fwd/linux/tap_identity.h"

static bool takes_frames_from(const struct interface_view *view, const struct iface *twin)
{
	return (view->kind == INTERFACE_VLAN || view->kind == INTERFACE_MACVLAN) && view->link.up &&
	       view->iface.port == (twin->bond ?: twin->port);
}

/* Brings an XDP port's steering up to date with its twin, and with what is stacked on that. */
static void steer(struct router *router, const struct interface_table *table, unsigned index)
{
	const struct iface *twin = &router->views[index].iface;
	ARRAY(struct steer_mac) macs = {0};

	for (size_t i = 0; i < table->count; i++) {
		const struct iface *iface = &table->sorted[i].iface;
		struct steer_mac mac = {
			.takes_transit = {iface_is_fast(iface, IPV4), iface_is_fast(iface, IPV6)}};

		memcpy(mac.mac, iface->mac, MAC_BYTES);
		if (takes_frames_from(&table->sorted[i], twin) &&
		    memcmp(iface->mac, twin->mac, MAC_BYTES) != 0 && !array_push(&macs, mac))
			break;
	}
	steering_follow(router->attachments[index].steering, twin);
	steering_set_macs(router->attachments[index].steering, macs.items, macs.count);
	free(macs.items);
}

static void follow_vlans(struct router *router, const struct interface_table *table, unsigned index)
{
	const struct iface *twin = &router->views[index].iface;
	struct vlan_set vlans = {0};

	for (size_t i = 0; i < table->count; i++) {
		const struct interface_view *view = &table->sorted[i];

		if (view->kind == INTERFACE_VLAN && takes_frames_from(view, twin))
			vlan_set_add(&vlans, view->iface.vlan);
	}
	port_set_vlans(&router->ports[index], &vlans);
}

void interface_follow_table(void *context, const struct interface_table *table)
{
	struct router *router = context;

	for (unsigned i = 0; router->steers && i < router->config->port_count; i++) {
		if (router->twins[i].borrowed)
			steer(router, table, i);
		else if (router->ports[i].quirks->filters_vlans)
			follow_vlans(router, table, i);
	}
}

bool interface_is_twin(void *context, unsigned index, const struct link *link)
{
	struct router *router = context;

	if (router->twins[index].borrowed)
		return link->xdp_program ==
		       steering_program_id(router->attachments[index].steering);
	return tap_is_link(router->twins[index].fd, &router->netns, &router->netlink, link);
}

bool interface_follow_twin(void *context, unsigned index, const struct interface_view *view)
{
	struct router *router = context;
	struct port *port = &router->ports[index];

	if (!port_state_follow(router, index, &view->link))
		return false;
	if (view->link.exists) {
		port_set_mac(port, view->link.mac);
		port_set_promiscuous(port, view->link.promiscuous);
	} else {
		log_warning("%s: the twin has gone%s, so the port is out of use\n"
		            "  restart fwd to get it back",
		            port->name, port->xdp != NULL ? ", or has lost fwd's XDP program" : "");
	}
	router->views[index] = *view;
	if (router->twins[index].borrowed)
		router->twins[index].carrier = view->link.up && view->link.carrier;
	return true;
}

void interface_poll_link(struct router *router, unsigned index)
{
	struct port *port = &router->ports[index];
	struct twin *twin = &router->twins[index];
	bool has_link;

	/* A twin keeps its carrier through a restart, and so its neighbours and routes. */
	if (port->is_busy || twin->borrowed)
		return;
	has_link = port_has_link(port);
	twin_follow_speed(twin, &router->netlink, port->speed);
	if (!twin_follow_link(twin, &router->netlink, has_link))
		return;
	log_info("%s: link is %s", port->name, has_link ? "up" : "down");
	/* Asking for the link makes Linux act on its carrier now, not within a second. */
	link_query(&router->netlink, twin->ifindex, &(struct link){0});
}

struct group_lists {
	const struct router *router;
	size_t counts[PORTS_MAX]; /* which may be more than fit */
	struct rte_ether_addr groups[PORTS_MAX][FILTER_GROUPS_MAX];
};

static void take_group(int ifindex, const uint8_t mac[MAC_BYTES], void *context)
{
	struct group_lists *lists = context;

	for (unsigned i = 0; i < lists->router->config->port_count; i++) {
		if (lists->router->twins[i].ifindex == ifindex &&
		    lists->counts[i]++ < FILTER_GROUPS_MAX)
			memcpy(&lists->groups[i][lists->counts[i] - 1], mac, MAC_BYTES);
	}
}

/* An untrusted virtual function is refused all-multicast, and told that it worked. */
static void follow_groups(struct router *router)
{
	struct group_lists lists = {.router = router};
	bool is_read = false;

	for (unsigned i = 0; i < router->config->port_count; i++) {
		if (router->ports[i].quirks->multicast_slots == 0)
			continue;
		if (!is_read && multicast_list(&router->netns, take_group, &lists) != 0)
			return;
		is_read = true;
		port_set_groups(&router->ports[i], lists.groups[i], lists.counts[i]);
	}
}

void interfaces_poll_links(struct router *router)
{
	port_run_timers();
	for (unsigned i = 0; i < router->config->port_count; i++)
		interface_poll_link(router, i);
	follow_groups(router);
}
