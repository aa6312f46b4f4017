#include "router/twins.h"

#include <unistd.h>

#include "fwd/base/log.h"
#include "fwd/linux/capabilities.h"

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

static int open_netlink(struct netlink *netlink, const struct netns *netns, struct error *error)
{
	int result = netlink_open(netlink, netns, NETLINK_ROUTE);

	return result == 0 ? 0
	                   : error_set(error, -result, "cannot open netlink: %s\n  run fwd as root",
	                               strerror(-result));
}

static int open_twin(struct router *router, unsigned index, struct error *error)
{
	const struct port_config *port = &router->config->ports[index];
	struct link_change wanted = {.mac = port->has_mac ? port->mac : NULL,
	                             .mtu = port->has_mtu ? port->mtu : 0};
	struct twin *twin = &router->twins[index];
	int result = port->is_xdp
	                     ? attachment_begin(&router->attachments[index], twin, &router->netns,
	                                        &router->netlink, port->interface, wanted, error)
	                     : twin_create(twin, &router->netns, &router->netlink, port->name,
	                                   router->config->keep_twins, error);

	if (result == 0 && twin->adopted)
		log_info("%s: adopted the twin of an earlier fwd", twin->name);
	return result == 0 ? 0 : router_blame_port(router, index, result, error);
}

static int turn_forwarding_on(struct router *router, struct error *error)
{
	struct forwarding_request request = {0};
	int result = 0;

	for (unsigned i = 0; i < router->config->port_count; i++) {
		const struct twin *twin = &router->twins[i];
		int earlier_ifindex = router->record.owner.interfaces[i].ifindex;

		if (twin->adopted || (twin->borrowed && twin->ifindex == earlier_ifindex))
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

/* Keeps in the record only those earlier ports whose twins are still there, and logs them. */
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
		else
			owner->interfaces[i] = owner->interfaces[--owner->interface_count];
	}
}

int twins_open(struct router *router, struct error *error)
{
	const struct config *config = router->config;
	int result = netns_open(&router->netns, config->netns, error)
	                     ?: open_netlink(&router->netlink, &router->netns, error)
	                     ?: open_record(&router->record, config, &router->netns, error);

	for (unsigned i = 0; result == 0 && i < config->port_count; i++)
		result = open_twin(router, i, error);
	if (result == 0 && router->record.has_rival)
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
	bool sets_mac = !twin->adopted || wanted->has_mac || recorded->has_mac;
	bool sets_mtu = !twin->adopted || wanted->has_mtu || recorded->has_mtu;

	recorded->has_mac = wanted->has_mac;
	recorded->has_mtu = wanted->has_mtu;
	if (wanted->has_mac)
		port_set_mac(port, wanted->mac);
	return twin_bring_up(twin, &router->netlink, sets_mac ? port->mac : NULL,
	                     sets_mtu ? wanted->mtu : 0, error);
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

struct removal {
	const struct config *config;
	struct netns netns;
	struct netlink netlink;
	struct record record;
	struct twin twins[RECORD_INTERFACES_MAX];
	unsigned twin_count;
};

/* Opens every twin before any is deleted, so that no fwd can start on them meanwhile. */
static int claim_twins(struct removal *removal, struct error *error)
{
	const struct record_owner *owner = &removal->record.owner;
	int result = removal->record.has_rival ? -EBUSY : 0;

	for (unsigned i = 0; result == 0 && i < owner->interface_count; i++) {
		result = twin_claim(&removal->twins[removal->twin_count], &removal->netns,
		                    &removal->netlink, owner->interfaces[i].name);
		if (result == -ENODEV)
			result = 0;
		else
			removal->twin_count++;
	}
	if (result == -EBUSY)
		return error_set(error, EBUSY,
		                 "%s: its fwd is running, so nothing was removed\n  stop it first",
		                 removal->config->path);
	if (result != 0)
		return error_set(error, -result, "%s: cannot open a twin: %s\n  run fwd as root",
		                 removal->config->path, strerror(-result));
	return 0;
}

static int delete_twins(struct removal *removal, struct error *error)
{
	for (struct twin *twin = removal->twins; twin < removal->twins + removal->twin_count;
	     twin++) {
		int result = twin_delete(twin, &removal->netlink);

		if (result != 0)
			return error_set(error, -result, "cannot delete %s: %s\n  run fwd as root",
			                 twin->name, strerror(-result));
		printf("removed %s\n", twin->name);
	}
	return 0;
}

static int remove_in_namespace(struct removal *removal, struct error *error)
{
	struct provision_changes changes;
	int result = open_record(&removal->record, removal->config, &removal->netns, error)
	                     ?: claim_twins(removal, error)
	                     ?: provision_remove(&removal->record, &changes, error)
	                     ?: delete_twins(removal, error);

	if (result == 0)
		printf("twins: %u removed; addresses: %zu; neighbours: %zu; routes: %zu\n",
		       removal->twin_count, changes.addresses.removed, changes.neighbors.removed,
		       changes.routes.removed);
	for (unsigned i = 0; i < removal->twin_count; i++)
		twin_close(&removal->twins[i], &removal->netlink, false);
	record_close(&removal->record, result == 0);
	return result;
}

int twins_remove(const struct config *config, struct error *error)
{
	struct removal removal = {.config = config};
	int result;

	if ((capabilities_of(0) & CAPABILITY(CAP_NET_ADMIN)) == 0)
		return error_set(error, EPERM,
		                 "removing twins needs CAP_NET_ADMIN\n  run fwd as root");
	if (!netns_exists(config->netns)) {
		printf("there is no namespace %s, and so nothing to remove\n", config->netns);
		return 0;
	}
	result = netns_open(&removal.netns, config->netns, error)
	                 ?: open_netlink(&removal.netlink, &removal.netns, error)
	                 ?: remove_in_namespace(&removal, error);
	netlink_close(&removal.netlink);
	netns_close(&removal.netns, false);
	return result;
}
