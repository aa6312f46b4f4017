/*
 * Makes before it breaks: all that is new is added, and only then is the old deleted. So a refusal
 * can be undone, and traffic always has a route. Old entries go first only where Linux cannot hold
 * both: an IPv6 address whose length changes, and routes that share a prefix and a metric.
 */
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include "fwd/base/log.h"
#include "provision/difference.h"
#include "provision/loader.h"
#include "provision/repair.h"
#include "provision/request.h"

struct update {
	const struct provision *old, *fresh;
	const struct netns *netns;
	struct ledger *present; /* of the old routes, those that Linux still has */
	struct ledger *scratch; /* for the fresh ones */
	struct loader loader;
	struct provision_changes *changes;
};

/* One that was found on another interface may be the one by which the operator is logged in. */
static bool is_ours(const struct provision *provision, const struct route *route)
{
	uint8_t state = provision->ledger->routes[route - provision->routes];

	return state == ENTRY_ADDED || (state == ENTRY_FOUND && (!route->spec->outlives_twins ||
	                                                         route->spec->hop_count == 0));
}

/* Likewise for an address that was found on an XDP port's interface. */
static bool address_is_ours(const struct provision *provision, const struct address *address)
{
	const struct provision_twin *twin = provision_twin(&provision->site, address->device);

	return !twin->is_borrowed ||
	       provision->ledger->addresses[address - provision->addresses] == ENTRY_ADDED;
}

static bool is_replaceable(const struct update *update, const struct route *old)
{
	return is_ours(update->old, old) &&
	       update->present->routes[old - update->old->routes] == ENTRY_FOUND;
}

static void plan_neighbors(struct update *update)
{
	const struct provision *fresh = update->fresh;

	for (size_t i = 0; i < fresh->neighbor_count; i++) {
		const struct neighbor *neighbor = &fresh->neighbors[i];
		enum difference difference = difference_of_neighbor(neighbor, update->old);

		if (difference == DIFFERENCE_NONE ||
		    provision_find_neighbor(fresh, neighbor) != neighbor)
			fresh->ledger->neighbors[i] = ENTRY_KEPT;
		else if (difference == DIFFERENCE_CHANGED)
			fresh->ledger->neighbors[i] = ENTRY_SUPERSEDES;
	}
}

static void plan_routes(struct update *update)
{
	const struct provision *fresh = update->fresh;

	for (size_t i = 0; i < fresh->route_count; i++) {
		const struct route *route = &fresh->routes[i], *old;
		enum difference difference;

		if (route->stage == STAGE_NEVER)
			continue;
		difference = difference_of_route(route, fresh, update->old, &old);
		if (difference == DIFFERENCE_NONE)
			fresh->ledger->routes[i] =
				is_ours(update->old, old) ? ENTRY_KEPT : ENTRY_FOUND;
		else if (difference == DIFFERENCE_CHANGED && is_replaceable(update, old))
			fresh->ledger->routes[i] = ENTRY_SUPERSEDES;
	}
}

/* Otherwise Linux deletes, with an IPv4 address, the later ones on its subnet and their routes. */
static void promote_secondaries(const struct netns *netns, const char *twin)
{
	char path[96];
	int fd;

	snprintf(path, sizeof(path), "/proc/sys/net/ipv4/conf/%s/promote_secondaries", twin);
	fd = netns_open_file(netns, path, O_WRONLY);
	if (fd < 0 || write(fd, "1", 1) != 1)
		log_warning("cannot turn on %s", path);
	if (fd >= 0)
		close(fd);
}

/* These three make a request for each old entry that differs in one way, and return how many. */
static size_t request_old_addresses(struct update *update, enum difference difference,
                                    enum request request)
{
	size_t count = 0;

	for (size_t i = 0; i < update->old->address_count; i++) {
		const struct address *address = &update->old->addresses[i];

		if (difference_of_address(address, update->fresh) != difference ||
		    (difference == DIFFERENCE_MISSING && !address_is_ours(update->old, address)))
			continue;
		if (address->prefix.address.family == IPV4)
			promote_secondaries(update->netns, provision_interface(&update->old->site,
			                                                       address->device));
		request_address(update->loader.batch, request, address, i);
		count++;
	}
	return count;
}

static size_t request_old_neighbors(struct update *update, enum difference difference,
                                    enum request request)
{
	size_t count = 0;

	for (size_t i = 0; i < update->old->neighbor_count; i++) {
		const struct neighbor *neighbor = &update->old->neighbors[i];

		if (provision_find_neighbor(update->old, neighbor) != neighbor ||
		    difference_of_neighbor(neighbor, update->fresh) != difference)
			continue;
		request_neighbor(update->loader.batch, request, neighbor, i);
		count++;
	}
	return count;
}

static size_t request_old_routes(struct update *update, enum difference difference,
                                 enum request request)
{
	const struct provision *old = update->old;
	size_t count = 0;

	for (enum route_stage stage = 0; stage < STAGES; stage++) {
		for (size_t i = 0; i < old->route_count; i++) {
			const struct route *route = &old->routes[i], *counterpart;

			if (route->stage != stage || !is_ours(old, route) ||
			    (request == REQUEST_REPLACE && !is_replaceable(update, route)) ||
			    difference_of_route(route, old, update->fresh, &counterpart) !=
			            difference)
				continue;
			request_route(update->loader.batch, request, route, i);
			count++;
		}
	}
	return count;
}

static void clear_the_way(struct update *update)
{
	struct provision_changes *changes = update->changes;

	changes->addresses.changed =
		request_old_addresses(update, DIFFERENCE_CHANGED, REQUEST_DELETE);
	changes->routes.removed = request_old_routes(update, DIFFERENCE_REORDERED, REQUEST_DELETE);
	batch_flush(update->loader.batch);
}

static void roll_back(struct update *update)
{
	struct batch *batch = update->loader.batch;

	/*
	 * Before the undoing takes their new gateways away, and again once the old ones are back.
	 */
	batch->refused = NULL;
	request_old_routes(update, DIFFERENCE_CHANGED, REQUEST_REPLACE);
	loader_undo(&update->loader);
	request_old_addresses(update, DIFFERENCE_CHANGED, REQUEST_ADD);
	request_old_neighbors(update, DIFFERENCE_CHANGED, REQUEST_ADD);
	request_old_routes(update, DIFFERENCE_CHANGED, REQUEST_REPLACE);
	request_old_routes(update, DIFFERENCE_REORDERED, REQUEST_ADD);
	batch_flush(batch);
}

/* Leaves only the states that provision_apply() would. */
static void settle(uint8_t *states, size_t count, struct provision_tally *tally)
{
	for (size_t i = 0; i < count; i++) {
		tally->added += states[i] == ENTRY_ADDED;
		tally->changed += states[i] == ENTRY_SUPERSEDES;
		if (states[i] == ENTRY_KEPT || states[i] == ENTRY_SUPERSEDES)
			states[i] = ENTRY_ADDED;
	}
}

/* Linux has answered that it already had them, but they are as much ours as before. */
static void inherit_addresses(const struct update *update)
{
	const struct provision *old = update->old, *fresh = update->fresh;

	for (size_t i = 0; i < old->address_count; i++) {
		const struct address *heir = address_equal_to(fresh, old->addresses[i].device,
		                                              &old->addresses[i].prefix.address);

		if (heir != NULL && old->ledger->addresses[i] == ENTRY_ADDED)
			fresh->ledger->addresses[heir - fresh->addresses] = ENTRY_ADDED;
	}
}

static void still_displaced(uint32_t index, int code, const char *words __attribute__((unused)),
                            void *context)
{
	const struct update *update = context;

	if (code == -EEXIST && ledger_save_displaced(update->fresh->ledger,
	                                             update->old->ledger->displaced[index]) != 0)
		log_warning("out of memory: a route that was displaced will not be restored");
}

static void restore_displaced(struct update *update)
{
	const struct ledger *old = update->old->ledger;
	struct batch *batch = update->loader.batch;

	batch->refused = still_displaced;
	batch->context = update;
	for (size_t i = 0; i < old->displaced_count; i++)
		request_dumped_route(batch, old->displaced[i], NLM_F_EXCL, i);
	batch_flush(batch);
}

static void commit(struct update *update)
{
	const struct provision *fresh = update->fresh;
	struct provision_changes *changes = update->changes;
	struct batch *batch = update->loader.batch;

	batch->refused = NULL;
	changes->routes.removed += request_old_routes(update, DIFFERENCE_MISSING, REQUEST_DELETE);
	changes->neighbors.removed =
		request_old_neighbors(update, DIFFERENCE_MISSING, REQUEST_DELETE);
	changes->addresses.removed =
		request_old_addresses(update, DIFFERENCE_MISSING, REQUEST_DELETE);
	settle(fresh->ledger->addresses, fresh->address_count, &changes->addresses);
	settle(fresh->ledger->neighbors, fresh->neighbor_count, &changes->neighbors);
	settle(fresh->ledger->routes, fresh->route_count, &changes->routes);
	changes->addresses.added -= changes->addresses.changed;
	inherit_addresses(update);
	changes->routes.added += repair(fresh, update->scratch, batch);
	restore_displaced(update);
}

static int run(struct update *update)
{
	struct loader *loader = &update->loader;

	loader_survey(loader, update->old, update->present);
	if (loader->result != 0)
		return loader->result;
	plan_neighbors(update);
	plan_routes(update);
	clear_the_way(update);
	loader_add_all(loader);
	if (loader->result == 0)
		commit(update);
	else
		roll_back(update);
	return loader->result;
}

int provision_update(const struct provision *applied, const struct provision *fresh,
                     const struct netns *netns, struct provision_changes *changes,
                     struct error *error)
{
	struct update update = {
		.old = applied,
		.fresh = fresh,
		.netns = netns,
		.present = ledger_new(applied),
		.scratch = ledger_new(fresh),
		.changes = changes,
	};
	int result = update.present != NULL && update.scratch != NULL
	                     ? loader_open(&update.loader, fresh, netns, error)
	                     : error_set(error, ENOMEM, "out of memory");

	*changes = (struct provision_changes){0};
	if (result == 0) {
		result = run(&update);
		loader_close(&update.loader);
	}
	ledger_free(update.present);
	ledger_free(update.scratch);
	return result;
}
