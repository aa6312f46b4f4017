#include "interface.h"

#include "fwd/log.h"

static int restart_for_mtu(struct router *router, struct port *port, unsigned mtu,
                           struct error *error)
{
	struct error second;
	int result;

	port->running = false;
	reclaim_wait(&router->fib->reclaim);
	result = port_start(port, &router->pools, mtu, error);
	if (result != 0 && port_start(port, &router->pools, port->mtu, &second) != 0)
		log_warning("%s: the port is out of use until fwd restarts: %s", port->name,
		            second.text);
	else
		datapath_watch_port(&router->datapath, port);
	return result;
}

static int carry_mtu(struct router *router, struct port *port, unsigned mtu, struct error *error)
{
	if (mtu > port->terms.max_mtu)
		return error_set(error, ERANGE, "the port carries at most %u", port->terms.max_mtu);
	return port_try_mtu(port, mtu) ? 0 : restart_for_mtu(router, port, mtu, error);
}

/* Returns false if the port cannot follow, and the twin has been given its old MTU again. */
static bool follow_mtu(struct router *router, unsigned index, unsigned mtu)
{
	struct port *port = &router->ports[index];
	unsigned old = router->views[index].link.exists ? router->views[index].link.mtu : port->mtu;
	struct error error;

	if (carry_mtu(router, port, mtu, &error) == 0)
		return true;
	log_warning("%s: keeping MTU %u in place of %u: %s", port->name, old, mtu, error.text);
	return link_change(&router->netlink, router->twins[index].ifindex,
	                   (struct link_change){.mtu = old}) != 0;
}

static void announce(const char *name, const struct twin_view *old, const struct twin_view *view)
{
	if (!view->link.exists) {
		log_warning(
			"%s: the twin has gone, so the port is out of use\n  restart fwd to get it back",
			name);
		return;
	}
	for (int family = 0; family < IP_FAMILIES; family++) {
		const char *cause = view->slow_causes[family];

		if (cause == old->slow_causes[family])
			continue;
		if (cause != NULL)
			log_info("%s: %s transit is left to Linux, because %s", name,
			         ip_family_name(family), cause);
		else
			log_info("%s: %s transit is back on the fast path", name,
			         ip_family_name(family));
	}
}

bool interface_follow_twin(void *context, unsigned index, const struct twin_view *view)
{
	struct router *router = context;
	struct port *port = &router->ports[index];

	if (view->link.exists) {
		if (!follow_mtu(router, index, view->link.mtu))
			return false;
		port_set_mac(port, view->link.mac);
		port_set_promiscuous(port, view->link.promiscuous);
	}
	router->datapath.live.mtus[index] = view->link.mtu;
	router->datapath.live.ingress[index] = view->ingress;
	announce(port->name, &router->views[index], view);
	router->views[index] = *view;
	return true;
}

void interfaces_poll_links(struct router *router)
{
	for (unsigned i = 0; i < router->config->port_count; i++) {
		bool has_link = port_has_link(&router->ports[i]);

		if (has_link == router->twins[i].carrier)
			continue;
		twin_set_carrier(&router->twins[i], has_link);
		log_info("%s: link is %s", router->ports[i].name, has_link ? "up" : "down");
	}
}
