#include "router/interface.h"

#include "fwd/base/log.h"
#include "fwd/linux/tap_identity.h"

static void withdraw_from_workers(struct router *router, struct port *port)
{
	port->running = false;
	reclaim_wait(&router->fib->reclaim);
}

/* Restarts the port with a new MTU. If that fails, it runs with the old one if it can. */
static int restart(struct router *router, struct port *port, unsigned mtu, struct error *error)
{
	struct error second;
	int result;

	withdraw_from_workers(router, port);
	result = port_start(port, &router->pools, mtu, error);
	if (result != 0 && port_start(port, &router->pools, port->mtu, &second) != 0)
		log_warning("%s: the port is out of use until its twin is next brought up: %s",
		            port->name, second.text);
	else
		datapath_watch_port(&router->datapath, port);
	return result;
}

/*
 * A virtual port runs on while its twin is down, as stopping it would upset its peer for good.
 *
 * A larger MTU always takes a restart. em would accept a small rise while running, but then hands
 * over the pieces of an oversized frame as if each were a packet.
 */
static int carry_state(struct router *router, struct port *port, bool up, unsigned mtu,
                       struct error *error)
{
	bool wanted = up || port->is_virtual;

	if (mtu > port->negotiated.max_mtu)
		return error_set(error, ERANGE, "the port carries at most %u",
		                 port->negotiated.max_mtu);
	if (wanted && (!port->running || mtu > port->mtu))
		return restart(router, port, mtu, error);
	if (!wanted && port->running) {
		withdraw_from_workers(router, port);
		port_stop(port);
	}
	return 0;
}

/* Returns false if the port cannot follow, and the twin has been given its old MTU again. */
static bool follow_state(struct router *router, unsigned index, const struct interface_view *view)
{
	struct port *port = &router->ports[index];
	const struct interface_view *before = &router->views[index];
	unsigned old = before->link.exists ? RTE_MIN(before->link.mtu, port->mtu) : port->mtu;
	unsigned mtu = view->link.exists ? view->link.mtu : old;
	struct error error;

	if (carry_state(router, port, view->link.exists && view->link.up, mtu, &error) == 0 ||
	    mtu <= old)
		return true;
	log_warning("%s: keeping MTU %u in place of %u: %s", port->name, old, mtu, error.text);
	return link_change(&router->netlink, router->twins[index].ifindex,
	                   (struct link_change){.mtu = old}) != 0;
}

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

void interface_follow_table(void *context, const struct interface_table *table)
{
	struct router *router = context;

	for (unsigned i = 0; router->steers && i < router->config->port_count; i++) {
		if (router->twins[i].borrowed)
			steer(router, table, i);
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

	if (!follow_state(router, index, view))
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

void interfaces_poll_links(struct router *router)
{
	for (unsigned i = 0; i < router->config->port_count; i++) {
		bool has_link;

		if (router->twins[i].borrowed)
			continue;
		has_link = port_has_link(&router->ports[i]);
		twin_follow_speed(&router->twins[i], &router->netlink, router->ports[i].speed);
		if (!twin_follow_link(&router->twins[i], &router->netlink, has_link))
			continue;
		log_info("%s: link is %s", router->ports[i].name, has_link ? "up" : "down");
		/* Asking for the link makes Linux act on its carrier now, not within a second. */
		link_query(&router->netlink, router->twins[i].ifindex, &(struct link){0});
	}
}
