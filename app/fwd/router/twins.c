#include "router/twins.h"

#include <unistd.h>

#include "fwd/base/log.h"
#include "fwd/port/xdp/dispatcher.h"

static int open_record(struct record *record, const struct config *config,
                       const struct netns *netns, struct error *error)
{
	struct record_owner owner = {.port_count = config->port_count,
	                             .interface_count = config->port_count};
	char folder[PATH_MAX] = "";
	bool is_relative = config->socket[0] != '/' && getcwd(folder, sizeof(folder)) != NULL;

	snprintf(owner.socket, sizeof(owner.socket), "%s%s%s", folder, is_relative ? "/" : "",
	         config->socket);
	for (unsigned i = 0; i < config->port_count; i++)
		memcpy(owner.interfaces[i].name, config->ports[i].interface, IFNAMSIZ);
	return record_open(record, RECORD_FOLDER, netns, &owner, error);
}

int twins_open_namespace(const struct config *config, struct netns *netns, struct netlink *netlink,
                         struct record *record, struct error *error)
{
	int result = netns_open(netns, config->netns, error);

	if (result != 0)
		return result;
	result = netlink_open(netlink, netns, NETLINK_ROUTE);
	if (result != 0)
		return error_set(error, -result, "cannot open netlink: %s\n  run fwd as root",
		                 strerror(-result));
	return open_record(record, config, netns, error);
}

static int open_twin(struct router *router, unsigned index, struct error *error)
{
	const struct port_config *port = &router->config->ports[index];
	struct link_change wanted = {.mac = port->has_mac ? port->mac : NULL,
	                             .mtu = port->has_mtu ? port->mtu : 0};
	struct twin *twin = &router->twins[index];
	int result;

	router->attachments[index].earlier_ifindex = router->record.owner.interfaces[index].ifindex;
	result = port->is_xdp ? attachment_begin(&router->attachments[index], twin, &router->netns,
	                                         &router->netlink, port->interface, wanted, error)
	                      : twin_create(twin, &router->netns, &router->netlink, port->name,
	                                    router->config->keep_twins, error);

	if (result == 0 && twin->adopted && !twin->is_reserved)
		log_info("%s: adopted the twin of an earlier fwd", twin->name);
	if (result == 0 && !twin->has_vnet_header)
		log_warning(
			"%s: an older release has kept the twin open, so Linux's own TCP stays slow there\n"
			"  once, stop fwd for longer than keep_twins",
			twin->name);
	return result == 0 ? 0 : router_blame_port(router, index, result, error);
}

static int turn_forwarding_on(struct router *router, struct error *error)
{
	struct forwarding_request request = {0};
	int result = 0;

	for (unsigned i = 0; i < router->config->port_count; i++) {
		const struct twin *twin = &router->twins[i];
		int earlier_ifindex = router->record.owner.interfaces[i].ifindex;

		if ((twin->adopted && !twin->is_reserved) ||
		    (twin->borrowed && twin->ifindex == earlier_ifindex))
			request.is_restart = true;
		else
			request.new_twins[request.new_twin_count++] = twin->name;
		if (!array_push(&request.own, twin->ifindex) ||
		    (twin->borrowed && !array_push(&request.own, router->attachments[i].inlet)))
			result = error_set(error, ENOMEM, "out of memory");
	}
	result = result
	                 ?: forwarding_begin(&router->netns, &router->netlink, &request,
	                                     &router->forwarding, error);
	free(request.own.items);
	return result;
}

bool twins_find_dispatcher(const struct netns *netns, struct netlink *netlink,
                           const struct record_interface *interface, struct link *link)
{
	struct nic nic;

	if (interface->ifindex != 0 && link_query(netlink, interface->ifindex, link) == 0 &&
	    dispatcher_find(link) == 0)
		return true;
	nic_describe(netns, interface->name, &nic);
	*link = nic.link;
	return nic.has_dispatcher;
}

static bool is_twin(const struct router *router, int ifindex)
{
	for (unsigned i = 0; i < router->config->port_count; i++) {
		if (router->twins[i].ifindex == ifindex)
			return true;
	}
	return false;
}

/* Keeps in the record only those earlier ports of which something is left, and logs them. */
static void review_earlier_ports(struct router *router)
{
	struct record_owner *owner = &router->record.owner;

	for (unsigned i = owner->interface_count; i-- > owner->port_count;) {
		struct link left;

		if (twin_find(&router->netlink, owner->interfaces[i].name, &left))
			log_info("%s is no longer a port, and its twin stays, without carrier\n"
			         "  to delete it, run: %sip link delete %s",
			         owner->interfaces[i].name,
			         netns_command_prefix(&router->netns).text, left.name);
		else if (twins_find_dispatcher(&router->netns, &router->netlink,
		                               &owner->interfaces[i], &left) &&
		         !is_twin(router, left.ifindex))
			log_info(
				"%s is no longer a port, and keeps fwd's XDP program, which passes everything\n"
				"  to remove it, run: %sip link set %s xdp off",
				left.name, netns_command_prefix(&router->netns).text, left.name);
		else
			owner->interfaces[i] = owner->interfaces[--owner->interface_count];
	}
}

int twins_open(struct router *router, struct error *error)
{
	const struct config *config = router->config;
	int result = twins_open_namespace(config, &router->netns, &router->netlink, &router->record,
	                                  error);

	for (unsigned i = 0; result == 0 && i < config->port_count; i++)
		result = open_twin(router, i, error);
	if (result == 0 && router->record.is_in_use)
		result = error_set(error, EBUSY,
		                   "%s: a running fwd has its control socket or one of its ports\n"
		                   "  stop that fwd first",
		                   config->path);
	result = result ?: turn_forwarding_on(router, error);
	if (result != 0)
		return result;
	for (unsigned i = 0; i < config->port_count; i++)
		router->record.owner.interfaces[i].ifindex = router->twins[i].ifindex;
	review_earlier_ports(router);
	return 0;
}

/*
 * An adopted twin keeps the MAC and MTU that it has, unless the file has the key, or had it at the
 * last start: a key that is taken out gives the default again.
 */
int twins_bring_up(struct router *router, unsigned index, struct error *error)
{
	const struct port_config *wanted = &router->config->ports[index];
	struct record_interface *recorded = &router->record.owner.interfaces[index];
	struct twin *twin = &router->twins[index];
	struct port *port = &router->ports[index];
	bool sets_mac = !twin->adopted || twin->is_reserved || wanted->has_mac || recorded->has_mac;
	bool sets_mtu = !twin->adopted || wanted->has_mtu || recorded->has_mtu;

	recorded->has_mac = wanted->has_mac;
	recorded->has_mtu = wanted->has_mtu;
	if (wanted->has_mac)
		port_set_mac(port, wanted->mac);
	if (port_has_link(port))
		twin_follow_speed(twin, &router->netlink, port->speed);
	return twin_bring_up(twin, &router->netlink, sets_mac ? port->mac : NULL,
	                     sets_mtu ? wanted->mtu : 0, error);
}

void twins_list_in_record(struct router *router)
{
	struct twin_names *twins = &router->record.twins;

	twins->count = 0;
	for (unsigned i = 0; i < router->config->port_count; i++) {
		struct batch_link *link = &twins->links[twins->count];

		memcpy(link->name, router->config->ports[i].interface, IFNAMSIZ);
		link->index = router->twins[i].ifindex;
		twins->count += router->views[i].link.exists;
	}
}

void twins_close(struct router *router, bool undo)
{
	forwarding_end(&router->netns, &router->netlink, &router->forwarding, undo);
	record_close(&router->record, false);
	for (unsigned i = 0; i < router->config->port_count; i++) {
		twin_close(&router->twins[i], &router->netlink, undo);
		port_close(&router->ports[i]);
		attachment_end(&router->attachments[i], &router->netns, &router->netlink, undo);
	}
}
