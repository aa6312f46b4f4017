#include "router/make_twins.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "fwd/linux/forwarding.h"
#include "fwd/linux/twin.h"

struct making {
	const struct config *config;
	struct netns netns;
	struct netlink netlink;
	struct twin twins[PORTS_MAX]; /* only the new ones are open */
	struct forwarding_request request;
	struct forwarding_undo undo;
};

static int create_if_missing(struct making *making, unsigned index, struct error *error)
{
	const char *name = making->config->ports[index].name;
	struct forwarding_request *request = &making->request;
	struct twin *twin = &making->twins[index];
	struct link found;
	int result = 0;

	if (twin_find(&making->netlink, name, &found)) {
		twin->ifindex = found.ifindex;
		request->is_restart = true;
	} else {
		result = twin_create(twin, &making->netns, &making->netlink, name, 0, error);
		request->new_twins[request->new_twin_count++] = name;
	}
	if (result == 0 && !array_push(&request->own, twin->ifindex))
		return error_set(error, ENOMEM, "out of memory");
	return result;
}

static int reserve_if_new(struct making *making, unsigned index, struct error *error)
{
	struct twin *twin = &making->twins[index];

	return twin->fd < 0 ? 0
	                    : twin_reserve(twin, &making->netlink, making->config->ports[index].mtu,
	                                   error);
}

static int for_each_twin(struct making *making,
                         int (*step)(struct making *, unsigned, struct error *),
                         struct error *error)
{
	const struct config *config = making->config;

	for (unsigned i = 0; i < config->port_count; i++) {
		const struct port_config *port = &config->ports[i];
		int result = port->is_xdp ? 0 : step(making, i, error);

		if (result != 0) {
			error_prefix(error, "%s:%u: port %s: ", config->path, port->line,
			             port->name);
			return result;
		}
	}
	return 0;
}

static int make_in_namespace(struct making *making, struct error *error)
{
	const struct config *config = making->config;
	int result = netlink_open(&making->netlink, &making->netns, NETLINK_ROUTE);

	if (result != 0)
		return error_set(error, -result, "cannot open netlink: %s", strerror(-result));
	/*
	 * In these cases the whole namespace's sysctls wait for fwd's start. Early in a boot the
	 * machine's other interfaces may be yet to come, and XDP ports would forward with no
	 * ruleset.
	 */
	making->request.is_restart = config->netns == NULL || config_has_xdp(config);
	return for_each_twin(making, create_if_missing, error)
	               ?: forwarding_begin(&making->netns, &making->netlink, &making->request,
	                                   &making->undo, error)
	               ?: for_each_twin(making, reserve_if_new, error);
}

static void print_identities(const struct making *making)
{
	struct netns_id id;

	if (netns_identify(&making->netns, &id) == 0)
		printf("namespace cookie %" PRIu64 "\n", id.cookie);
	for (unsigned i = 0; i < making->config->port_count; i++) {
		if (making->twins[i].ifindex != 0)
			printf("%s: ifindex %d\n", making->config->ports[i].name,
			       making->twins[i].ifindex);
	}
}

int make_twins(const struct config *config, struct error *error)
{
	struct making making = {.config = config};
	int result;

	for (unsigned i = 0; i < config->port_count; i++)
		making.twins[i].fd = -1;
	result = netns_open(&making.netns, config->netns, error)
	                 ?: make_in_namespace(&making, error);
	if (result == 0)
		print_identities(&making);
	forwarding_end(&making.netns, &making.netlink, &making.undo, result != 0);
	for (unsigned i = 0; i < config->port_count; i++)
		twin_close(&making.twins[i], &making.netlink, result != 0);
	free(making.request.own.items);
	netlink_close(&making.netlink);
	netns_close(&making.netns, result != 0);
	return result;
}
