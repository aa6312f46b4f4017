#include "reload/waiting.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "apply/difference.h"
#include "provision/undo_log.h"
#include "reload/needs_restart.h"

/* Builds `merged` from copies of the entries of the other two. */
struct merger {
	struct waiting_entries *waiting;
	const struct provision *old, *fresh;
	struct provision merged;
	const char *last_path, *last_copy;
	struct route_spec *spec; /* room for the largest */
};

static struct changing_twin *find_changing(struct waiting_entries *waiting, const char *name)
{
	for (unsigned i = 0; i < waiting->twin_count; i++) {
		if (strcmp(waiting->twins[i].name, name) == 0)
			return &waiting->twins[i];
	}
	return NULL;
}

static void add_twins_missing_from(struct waiting_entries *waiting, const struct config *config,
                                   const struct config *other)
{
	for (unsigned i = 0; i < config->port_count; i++) {
		const char *name = config->ports[i].interface;

		if (port_with_same_twin(config, i, other) == NULL &&
		    find_changing(waiting, name) == NULL)
			memcpy(waiting->twins[waiting->twin_count++].name, name, IFNAMSIZ);
	}
}

/* Whether an entry on `device` waits, which it notes for the report. */
static bool device_waits(struct waiting_entries *waiting, const char *device)
{
	struct changing_twin *twin = find_changing(waiting, device);

	if (twin != NULL)
		twin->has_entries = true;
	return twin != NULL;
}

/* For a gateway that is on no port's subnet, which Linux finds by a direct route. */
static bool gateway_waits(struct waiting_entries *waiting, const struct provision *provision,
                          const struct ip_address *gateway)
{
	for (int length = (int)ip_bits(gateway->family); length >= 0; length--) {
		struct ip_prefix prefix = ip_prefix_of(gateway, length);
		const struct provision_route *route;

		for (size_t cursor = 0;
		     (route = route_find(provision, &prefix, &cursor)) != NULL;) {
			if (route->stage == STAGE_DIRECT)
				return device_waits(waiting, route->spec->nexthops[0].device);
		}
	}
	return false;
}

static bool route_waits(struct waiting_entries *waiting, const struct provision *provision,
                        const struct route_spec *spec)
{
	const struct provision_address *source =
		spec->has_source ? address_equal_to(provision, "", &spec->source) : NULL;
	bool waits = waiting->changes_netns && spec->leaves_twins && spec->nexthop_count > 0;

	waiting->has_other_routes |= waits;
	for (unsigned i = 0; i < spec->nexthop_count; i++) {
		const struct provision_nexthop *nexthop = &spec->nexthops[i];
		const char *device =
			nexthop->device[0] != '\0' ? nexthop->device : nexthop->subnet_device;

		waits |= device[0] != '\0' ? device_waits(waiting, device)
		                           : gateway_waits(waiting, provision, &nexthop->gateway);
	}
	return waits || (source != NULL && device_waits(waiting, source->device));
}

/* The routes of one prefix, table and metric have an order, so they wait together. */
static bool place_waits(const struct merger *merger, const struct provision_route *place)
{
	const struct provision_route *route;

	for (size_t cursor = 0;
	     (route = route_next_in_place(merger->fresh, place, &cursor)) != NULL;) {
		if (route_waits(merger->waiting, merger->fresh, route->spec))
			return true;
	}
	return false;
}

static bool old_route_stays(const struct merger *merger, const struct provision_route *route)
{
	if (route_next_in_place(merger->fresh, route, &(size_t){0}) != NULL)
		return place_waits(merger, route);
	return route_waits(merger->waiting, merger->old, route->spec);
}

/* An old address or neighbour stays while the twin waits on which the file has its subnet. */
static bool old_host_stays(const struct merger *merger, const char *device,
                           const struct ip_address *host)
{
	const struct provision_address *subnet = address_on_link_with(merger->fresh, device, host);

	if (subnet == NULL && !address_is_ipv6_link_local(host))
		subnet = address_on_link_with(merger->fresh, "", host);
	return device_waits(merger->waiting, subnet != NULL ? subnet->device : device);
}

/* Points `*path` to a copy that lasts as long as `merged`. These four fail for lack of memory. */
static bool copy_path(struct merger *merger, const char **path)
{
	struct provision *merged = &merger->merged;
	size_t at = 0;

	if (*path != merger->last_path) {
		while (at < merged->paths.count && strcmp(merged->paths.items[at], *path) != 0)
			at++;
		if (at == merged->paths.count && array_push(&merged->paths, NULL))
			merged->paths.items[at] = strdup(*path);
		merger->last_path = *path;
		merger->last_copy = at < merged->paths.count ? merged->paths.items[at] : NULL;
	}
	*path = merger->last_copy;
	return *path != NULL;
}

static bool take_address(struct merger *merger, struct provision_address address)
{
	return copy_path(merger, &address.origin.path) &&
	       array_push(&merger->merged.addresses, address);
}

static bool take_neighbor(struct merger *merger, struct provision_neighbor neighbor)
{
	neighbor.order = merger->merged.neighbors.count;
	return copy_path(merger, &neighbor.origin.path) &&
	       array_push(&merger->merged.neighbors, neighbor);
}

static bool take_route(struct merger *merger, struct provision_route route)
{
	memcpy(merger->spec, route.spec, route_spec_size(route.spec->nexthop_count));
	if (!copy_path(merger, &merger->spec->path))
		return false;
	route.spec = route_intern(&merger->merged, merger->spec);
	return route.spec != NULL && route_append(&merger->merged, &route) == 0;
}

static bool merge_addresses(struct merger *merger)
{
	bool has_memory = true;

	for (size_t i = 0; has_memory && i < merger->fresh->addresses.count; i++) {
		const struct provision_address *address = &merger->fresh->addresses.items[i];

		if (!device_waits(merger->waiting, address->device))
			has_memory = take_address(merger, *address);
	}
	for (size_t i = 0; has_memory && i < merger->old->addresses.count; i++) {
		const struct provision_address *address = &merger->old->addresses.items[i];

		if (old_host_stays(merger, address->device, &address->prefix.address))
			has_memory = take_address(merger, *address);
	}
	return has_memory;
}

static bool merge_neighbors(struct merger *merger)
{
	bool has_memory = true;

	for (size_t i = 0; has_memory && i < merger->fresh->neighbors.count; i++) {
		const struct provision_neighbor *neighbor = &merger->fresh->neighbors.items[i];

		if (!device_waits(merger->waiting, neighbor->device))
			has_memory = take_neighbor(merger, *neighbor);
	}
	for (size_t i = 0; has_memory && i < merger->old->neighbors.count; i++) {
		const struct provision_neighbor *neighbor = &merger->old->neighbors.items[i];

		if (provision_find_neighbor(merger->fresh, neighbor) != NULL
		            ? device_waits(merger->waiting, neighbor->device)
		            : old_host_stays(merger, neighbor->device, &neighbor->address))
			has_memory = take_neighbor(merger, *neighbor);
	}
	neighbor_sort(&merger->merged);
	return has_memory;
}

static bool merge_routes(struct merger *merger)
{
	bool has_memory = true;

	for (size_t i = 0; has_memory && i < merger->fresh->routes.count; i++) {
		const struct provision_route *route = &merger->fresh->routes.items[i];

		if (route->stage != STAGE_NEVER && !place_waits(merger, route))
			has_memory = take_route(merger, *route);
	}
	for (size_t i = 0; has_memory && i < merger->old->routes.count; i++) {
		const struct provision_route *route = &merger->old->routes.items[i];

		if (route->stage != STAGE_NEVER && old_route_stays(merger, route))
			has_memory = take_route(merger, *route);
	}
	return has_memory;
}

int waiting_entries_set_aside(struct waiting_entries *waiting, const struct config *running,
                              const struct provision *in_force, struct config *fresh,
                              struct error *error)
{
	struct merger merger = {.waiting = waiting, .old = in_force, .fresh = &fresh->provision};

	*waiting = (struct waiting_entries){.changes_netns = !have_same_netns(running, fresh)};
	add_twins_missing_from(waiting, running, fresh);
	add_twins_missing_from(waiting, fresh, running);
	if (waiting->twin_count == 0 && !waiting->changes_netns)
		return 0;
	merger.spec = malloc(route_spec_size(ROUTE_NEXTHOPS_MAX));
	if (merger.spec != NULL && merge_addresses(&merger) && merge_neighbors(&merger) &&
	    merge_routes(&merger))
		merger.merged.undo_log = undo_log_new(&merger.merged);
	free(merger.spec);
	provision_free(&fresh->provision);
	fresh->provision = merger.merged;
	return fresh->provision.undo_log != NULL ? 0 : error_set(error, ENOMEM, "out of memory");
}

void waiting_entries_report(const struct waiting_entries *waiting, json_t *needs_restart)
{
	for (unsigned i = 0; i < waiting->twin_count; i++) {
		if (waiting->twins[i].has_entries)
			json_array_append_new(
				needs_restart,
				json_sprintf("the addresses, neighbours and routes that use %s",
			                     waiting->twins[i].name));
	}
	if (waiting->has_other_routes)
		json_array_append_new(needs_restart,
		                      json_string("the routes by interfaces that are not ports"));
}
