/*
 * Makes before it breaks: all that is new is added, and only then is the old deleted. So a refusal
 * can be undone, and traffic always has a route. Old entries go first only where Linux cannot hold
 * both: an IPv6 address whose length changes, a subnet that moves to another interface, and routes
 * that share a prefix and a metric.
 */
#include "apply/update.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "apply/difference.h"
#include "apply/loader.h"
#include "apply/request.h"
#include "apply/survey.h"
#include "fwd/base/log.h"
#include "fwd/linux/link.h"
#include "fwd/linux/sysctl.h"

struct update {
	const struct provision *old, *fresh;
	struct undo_log *owned; /* of the old entries, those that are still fwd's */
	struct loader loader;
	struct provision_changes changes;
};

static enum entry_state ownership(const struct update *update, const struct provision_route *old)
{
	return update->owned->routes[old - update->old->routes.items];
}

/* A crowded route cannot be replaced in one step, so it is treated as a reordered one. */
static enum entry_difference allow_for_crowding(enum entry_difference difference,
                                                enum entry_state old)
{
	return difference == DIFFERENCE_CHANGED && old == ENTRY_CROWDED ? DIFFERENCE_REORDERED
	                                                                : difference;
}

static void plan_routes(struct update *update)
{
	static const uint8_t states[] = {
		[DIFFERENCE_NONE] = ENTRY_KEPT,
		[DIFFERENCE_CHANGED] = ENTRY_SUPERSEDES,
		[DIFFERENCE_REORDERED] = ENTRY_REJOINS,
	};
	const struct provision *fresh = update->fresh;

	for (size_t i = 0; i < fresh->routes.count; i++) {
		const struct provision_route *route = &fresh->routes.items[i], *old;
		enum entry_difference difference;

		if (route->stage == STAGE_NEVER)
			continue;
		difference = difference_of_route(route, fresh, update->old, &old);
		if (old != NULL && ownership(update, old) != ENTRY_ABSENT)
			fresh->undo_log->routes[i] =
				states[allow_for_crowding(difference, ownership(update, old))];
	}
}

/* Keeps Linux from deleting, with an IPv4 address, the later ones on its subnet. */
static void promote_secondaries(const struct loader *loader, const char *device)
{
	struct link twin = {0};
	char name[64];

	link_query(&loader->batch->netlink, batch_link_index(loader->batch, device), &twin);
	snprintf(name, sizeof(name), "ipv4/conf/%s/promote_secondaries",
	         twin.exists ? twin.name : device);
	if (sysctl_write(loader->record->netns, name, 1) != 0)
		log_warning("cannot turn on net/%s", name);
}

/* These three make a request for each owned entry that differs in one way, and return how many. */
static size_t request_old_addresses(struct update *update, enum entry_difference difference,
                                    enum request_kind request)
{
	size_t count = 0;

	for (size_t i = 0; i < update->old->addresses.count; i++) {
		const struct provision_address *address = &update->old->addresses.items[i];

		if (update->owned->addresses[i] == ENTRY_ABSENT ||
		    difference_of_address(address, update->fresh) != difference)
			continue;
		if (address->prefix.address.family == IPV4)
			promote_secondaries(&update->loader, address->device);
		request_address(update->loader.batch, request, address, i);
		count++;
	}
	return count;
}

static size_t request_old_neighbors(struct update *update, enum entry_difference difference,
                                    enum request_kind request)
{
	size_t count = 0;

	for (size_t i = 0; i < update->old->neighbors.count; i++) {
		const struct provision_neighbor *neighbor = &update->old->neighbors.items[i];

		if (update->owned->neighbors[i] == ENTRY_ABSENT ||
		    difference_of_neighbor(neighbor, update->fresh) != difference)
			continue;
		request_neighbor(update->loader.batch, request, neighbor, i);
		count++;
	}
	return count;
}

static size_t request_old_routes(struct update *update, enum entry_difference difference,
                                 enum request_kind request)
{
	const struct provision *old = update->old;
	size_t count = 0;

	for (enum route_stage stage = 0; stage < STAGES; stage++) {
		for (size_t i = 0; i < old->routes.count; i++) {
			const struct provision_route *route = &old->routes.items[i], *counterpart;
			enum entry_difference found;

			if (route->stage != stage || ownership(update, route) == ENTRY_ABSENT)
				continue;
			found = difference_of_route(route, old, update->fresh, &counterpart);
			if (allow_for_crowding(found, ownership(update, route)) != difference)
				continue;
			request_route(update->loader.batch, request, route, i);
			count++;
		}
	}
	return count;
}

static void delete_conflicting(struct update *update)
{
	struct provision_changes *changes = &update->changes;

	changes->routes.removed = request_old_routes(update, DIFFERENCE_REORDERED, REQUEST_DELETE);
	changes->addresses.changed =
		request_old_addresses(update, DIFFERENCE_CHANGED, REQUEST_DELETE);
	batch_flush(update->loader.batch);
}

static void free_update(struct update *update)
{
	if (update->loader.batch != NULL)
		batch_close(update->loader.batch);
	undo_log_free(update->owned);
	free(update);
}

void update_abort(struct update *update)
{
	struct request_batch *batch = update->loader.batch;

	/* Old routes go back before their successors' gateways are undone, and again afterwards. */
	batch->refused = NULL;
	request_old_routes(update, DIFFERENCE_CHANGED, REQUEST_REPLACE);
	loader_undo(&update->loader);
	request_old_addresses(update, DIFFERENCE_CHANGED, REQUEST_ADD);
	request_old_neighbors(update, DIFFERENCE_CHANGED, REQUEST_ADD);
	request_old_routes(update, DIFFERENCE_CHANGED, REQUEST_REPLACE);
	request_old_routes(update, DIFFERENCE_REORDERED, REQUEST_JOIN);
	batch_flush(batch);
	record_abort(update->loader.record);
	free_update(update);
}

static int survey(struct update *update, const struct netns *netns)
{
	struct request_batch *batch;
	int result = batch_open(&batch, netns);

	if (result != 0)
		return result;
	batch->twins = update->loader.record->twins;
	update->loader.batch = batch;
	update->owned = undo_log_new(update->old);
	if (update->owned == NULL)
		return -ENOMEM;
	return survey_addresses_and_neighbors(update->old, update->owned, update->fresh, batch)
	               ?: survey_owned_routes(update->old, update->owned, batch);
}

int update_begin(struct update **begun, const struct provision *old, const struct provision *fresh,
                 struct record *record, struct error *error)
{
	struct update *update = calloc(1, sizeof(*update));
	int result;

	if (update == NULL)
		return error_set(error, ENOMEM, "out of memory");
	*update = (struct update){
		.old = old,
		.fresh = fresh,
		.loader = {.provision = fresh, .previous = old, .record = record, .error = error},
	};
	result = survey(update, record->netns);
	if (result != 0) {
		loader_check_survey(&update->loader, result);
		free_update(update);
		return result;
	}
	plan_routes(update);
	delete_conflicting(update);
	loader_add_all(&update->loader);
	result = update->loader.result;
	if (result == 0)
		*begun = update;
	else
		update_abort(update);
	return result;
}

/* Counts the changes, and leaves only the states that outlast an update. */
static void finish_states(uint8_t *states, size_t count, struct provision_tally *tally)
{
	for (size_t i = 0; i < count; i++) {
		tally->added += states[i] == ENTRY_ADDED;
		tally->changed += states[i] == ENTRY_SUPERSEDES;
		if (states[i] == ENTRY_KEPT || states[i] == ENTRY_SUPERSEDES)
			states[i] = ENTRY_ADDED;
	}
}

static void restore_displaced(struct update *update)
{
	const struct undo_log *old = update->old->undo_log;
	struct request_batch *batch = update->loader.batch;

	for (size_t i = 0; i < old->displaced.count; i++) {
		if (!survey_is_displaced(update->fresh, old->displaced.items[i], batch))
			request_dumped(batch, old->displaced.items[i], NLM_F_EXCL, i);
		else if (undo_log_save_displaced(update->fresh->undo_log,
		                                 old->displaced.items[i]) != 0)
			log_warning(
				"out of memory: a route that was displaced will not be restored");
	}
}

static struct provision_changes commit(struct update *update)
{
	const struct provision *fresh = update->fresh;
	struct provision_changes changes = update->changes;

	changes.lost = update->loader.lost;
	changes.first_lost = update->loader.first_lost;
	update->loader.batch->refused = NULL;
	changes.routes.removed += request_old_routes(update, DIFFERENCE_MISSING, REQUEST_DELETE);
	changes.neighbors.removed =
		request_old_neighbors(update, DIFFERENCE_MISSING, REQUEST_DELETE);
	finish_states(fresh->undo_log->addresses, fresh->addresses.count, &changes.addresses);
	finish_states(fresh->undo_log->neighbors, fresh->neighbors.count, &changes.neighbors);
	finish_states(fresh->undo_log->routes, fresh->routes.count, &changes.routes);
	/* Before the addresses go, so that Linux deletes a subnet's restored route with them. */
	restore_displaced(update);
	changes.addresses.removed =
		request_old_addresses(update, DIFFERENCE_MISSING, REQUEST_DELETE);
	changes.addresses.added -= MIN(changes.addresses.added, changes.addresses.changed);
	batch_flush(update->loader.batch);
	record_commit(update->loader.record, fresh);
	free_update(update);
	return changes;
}

/* Updates from a provision to itself, which puts back what Linux has lost. */
static void repair(const struct provision *provision, struct record *record,
                   struct provision_changes *changes)
{
	struct provision again = *provision;
	struct error error = {"out of memory"};
	struct update *update;

	again.undo_log = undo_log_new(provision);
	if (again.undo_log != NULL &&
	    update_begin(&update, provision, &again, record, &error) == 0) {
		struct provision_changes repairs = commit(update);

		changes->routes.added += repairs.routes.added;
		changes->lost = repairs.lost;
		changes->first_lost = repairs.first_lost;
		undo_log_swap(provision->undo_log, again.undo_log);
	} else {
		error_prefix(&error, "cannot put back the routes that went with an address: ");
		log_warning("%s", error.text);
		changes->lost++;
		changes->first_lost = error;
	}
	undo_log_free(again.undo_log);
}

struct provision_changes update_commit(struct update *update)
{
	const struct provision *fresh = update->fresh;
	struct record *record = update->loader.record;
	struct provision_changes changes = commit(update);

	/* Linux may have deleted routes and neighbours along with an address. */
	if (changes.addresses.removed + changes.addresses.changed > 0)
		repair(fresh, record, &changes);
	return changes;
}

int provision_update(const struct provision *old, const struct provision *fresh,
                     struct record *record, struct provision_changes *changes, struct error *error)
{
	struct update *update;
	int result = update_begin(&update, old, fresh, record, error);

	*changes = result == 0 ? update_commit(update) : (struct provision_changes){0};
	return result;
}

int provision_remove(struct record *record, struct provision_changes *changes, struct error *error)
{
	struct provision inherited = {0}, empty = {0};
	int result;

	empty.undo_log = undo_log_new(&empty);
	if (empty.undo_log == NULL)
		return error_set(error, ENOMEM, "out of memory");
	result = record_read(record, &inherited, error)
	                 ?: provision_update(&inherited, &empty, record, changes, error);
	provision_free(&inherited);
	provision_free(&empty);
	return result;
}
