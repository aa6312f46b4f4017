#include "router/remove_twins.h"

#include "fwd/linux/capabilities.h"
#include "fwd/port/xdp/dispatcher.h"
#include "router/twins.h"

struct removal {
	const struct config *config;
	struct netns netns;
	struct netlink netlink;
	struct record record;
	struct twin twins[RECORD_INTERFACES_MAX];
	unsigned twin_count;
	/* The interfaces that have fwd's XDP program. */
	struct borrowed {
		struct link link;
		struct twin twin;
	} borrowed[RECORD_INTERFACES_MAX];
	unsigned borrowed_count;
};

/* Opens every twin before any is deleted, so that no fwd can start on them meanwhile. */
static int claim_twins(struct removal *removal, struct error *error)
{
	const struct record_owner *owner = &removal->record.owner;
	int result = removal->record.is_in_use ? -EBUSY : 0;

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

/* Borrows each interface as an fwd would, which fails if one is running there. */
static int claim_xdp_interfaces(struct removal *removal, struct error *error)
{
	const struct record_owner *owner = &removal->record.owner;
	int result = 0;

	for (unsigned i = 0; result == 0 && i < owner->interface_count; i++) {
		struct borrowed *next = &removal->borrowed[removal->borrowed_count];
		const struct borrowed *same = removal->borrowed;

		if (!twins_find_dispatcher(&removal->netns, &removal->netlink,
		                           &owner->interfaces[i], &next->link))
			continue;
		while (same->link.ifindex != next->link.ifindex)
			same++;
		if (same != next)
			continue;
		removal->borrowed_count++;
		result = twin_borrow(&next->twin, &removal->netns, &removal->netlink, &next->link,
		                     &(int){0}, error);
	}
	return result;
}

static int detach_programs(struct removal *removal, struct error *error)
{
	for (unsigned i = 0; i < removal->borrowed_count; i++) {
		const struct link *link = &removal->borrowed[i].link;
		int result = dispatcher_detach(&removal->netns, link->ifindex, link->xdp_program);

		if (result != 0)
			return error_set(error, -result,
			                 "cannot remove the XDP program from %s: %s\n"
			                 "  try: %sip link set %s xdp off",
			                 link->name, strerror(-result),
			                 netns_command_prefix(&removal->netns).text, link->name);
		printf("removed the XDP program from %s\n", link->name);
	}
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
	struct provision_changes changes = {0};
	int result = claim_twins(removal, error)
	                     ?: claim_xdp_interfaces(removal, error)
	                     ?: provision_remove(&removal->record, &changes, error)
	                     ?: delete_twins(removal, error) ?: detach_programs(removal, error);

	if (result == 0)
		printf("twins: %u removed; addresses: %zu; neighbours: %zu; routes: %zu\n",
		       removal->twin_count, changes.addresses.removed, changes.neighbors.removed,
		       changes.routes.removed);
	for (unsigned i = 0; i < removal->twin_count; i++)
		twin_close(&removal->twins[i], &removal->netlink, false);
	for (unsigned i = 0; i < removal->borrowed_count; i++)
		twin_close(&removal->borrowed[i].twin, &removal->netlink, false);
	return result;
}

int remove_twins(const struct config *config, struct error *error)
{
	struct removal removal = {.config = config};
	int result;

	if ((capabilities_of(0) & CAPABILITY(CAP_NET_ADMIN)) == 0)
		return error_set(error, EPERM,
		                 "removing twins needs CAP_NET_ADMIN\n  run fwd as root");
	if (config_has_xdp(config) && (capabilities_of(0) & CAPABILITY(CAP_SYS_ADMIN)) == 0)
		return error_set(error, EPERM,
		                 "removing XDP programs needs CAP_SYS_ADMIN\n  run fwd as root");
	if (!netns_exists(config->netns)) {
		printf("there is no namespace %s, and so nothing to remove\n", config->netns);
		return 0;
	}
	result = twins_open_namespace(config, &removal.netns, &removal.netlink, &removal.record,
	                              error)
	                 ?: remove_in_namespace(&removal, error);
	record_close(&removal.record, result == 0);
	netlink_close(&removal.netlink);
	netns_close(&removal.netns, false);
	return result;
}
