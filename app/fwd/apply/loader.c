/* An entry is marked as added when it is requested, and unmarked if Linux refuses it. */
#include "apply/loader.h"

#include <errno.h>
#include <string.h>

#include "apply/difference.h"
#include "apply/request.h"
#include "apply/survey.h"
#include "fwd/base/log.h"

enum {
	WARNINGS_MAX = 10
};

struct refusal {
	struct origin origin;
	const char *kind;
	struct ip_text subject;
	/* An earlier provision had it too, so it is Linux that has changed, and not the file. */
	bool is_unchanged;
};

/*
 * A new entry that Linux refuses fails the update. An unchanged one gets a warning, since a link
 * that is down, or a route that was changed by hand, must not keep fwd from restarting.
 */
static void report(struct loader *loader, struct refusal entry, int code, const char *words)
{
	struct error warning;

	if (!entry.is_unchanged) {
		if (loader->result == 0)
			loader->result = error_set(
				loader->error, -code, "%s:%u: Linux refuses the %s %s: %s%s",
				entry.origin.path, entry.origin.line, entry.kind,
				entry.subject.text, words,
				code == -EEXIST ? "\n  the namespace has another at this metric: "
						  "delete it, or write `route replace`"
						: "");
		return;
	}
	error_format(&warning,
	             "%s:%u: Linux has lost the %s %s and will not take it back: %s\n"
	             "  %s, then run: fwdctl reload",
	             entry.origin.path, entry.origin.line, entry.kind, entry.subject.text, words,
	             code == -EEXIST ? "to have it, delete the one that is in its place"
	                             : "bring back the link or address that it needs");
	if (loader->warnings++ < WARNINGS_MAX)
		log_warning("%s", warning.text);
	/* A route that someone has put in its place was meant, so that counts as no loss. */
	if (code != -EEXIST && loader->lost++ == 0)
		loader->first_lost = warning;
}

static void address_refused(uint32_t index, int code, const char *words, void *context)
{
	struct loader *loader = context;
	const struct provision_address *address = &loader->provision->addresses.items[index];
	struct refusal entry = {address->origin, "address", ip_prefix_text(&address->prefix),
	                        difference_of_address(address, loader->previous) ==
	                                DIFFERENCE_NONE};

	loader->provision->undo_log->addresses[index] =
		code == -EEXIST ? ENTRY_FOUND : ENTRY_ABSENT;
	if (code != -EEXIST)
		report(loader, entry, code, words);
}

static void neighbor_refused(uint32_t index, int code, const char *words, void *context)
{
	struct loader *loader = context;
	const struct provision_neighbor *neighbor = &loader->provision->neighbors.items[index];
	struct refusal entry = {neighbor->origin, "neighbour", ip_address_text(&neighbor->address),
	                        difference_of_neighbor(neighbor, loader->previous) ==
	                                DIFFERENCE_NONE};

	loader->provision->undo_log->neighbors[index] = ENTRY_ABSENT;
	report(loader, entry, code, words);
}

static void route_refused(uint32_t index, int code, const char *words, void *context)
{
	struct loader *loader = context;
	const struct provision_route *route = &loader->provision->routes.items[index], *counterpart;
	struct refusal entry = {{route->spec->path, route->line},
	                        "route to",
	                        ip_prefix_text(&route->prefix),
	                        difference_of_route(route, loader->provision, loader->previous,
	                                            &counterpart) == DIFFERENCE_NONE};

	loader->provision->undo_log->routes[index] = ENTRY_ABSENT;
	report(loader, entry, code, words);
}

/* Takes what a request_*() returned. Earlier requests go first, so the first fault is reported. */
static void check_link(struct loader *loader, uint32_t index, const char *missing)
{
	struct error words;

	if (missing == NULL)
		return;
	batch_flush(loader->batch);
	error_format(&words, "the namespace has no interface %s", missing);
	loader->batch->refused(index, -ENODEV, words.text, loader);
}

/* Returns whether the entry is to be requested. */
static bool mark_requested(uint8_t *state)
{
	if (*state == ENTRY_FOUND || *state == ENTRY_KEPT)
		return false;
	if (*state != ENTRY_SUPERSEDES)
		*state = ENTRY_ADDED;
	return true;
}

static void add_addresses(struct loader *loader)
{
	const struct provision *provision = loader->provision;

	loader->batch->refused = address_refused;
	for (size_t i = 0; loader->result == 0 && i < provision->addresses.count; i++) {
		if (!mark_requested(&loader->provision->undo_log->addresses[i]))
			continue;
		check_link(loader, i,
		           request_address(loader->batch, REQUEST_ADD,
		                           &provision->addresses.items[i], i));
	}
	batch_flush(loader->batch);
}

static void add_neighbors(struct loader *loader)
{
	const struct provision *provision = loader->provision;

	loader->batch->refused = neighbor_refused;
	for (size_t i = 0; loader->result == 0 && i < provision->neighbors.count; i++) {
		if (!mark_requested(&loader->provision->undo_log->neighbors[i]))
			continue;
		check_link(loader, i,
		           request_neighbor(loader->batch, REQUEST_ADD,
		                            &provision->neighbors.items[i], i));
	}
	batch_flush(loader->batch);
}

static void add_routes(struct loader *loader, enum route_stage stage)
{
	const struct provision *provision = loader->provision;

	loader->batch->refused = route_refused;
	for (size_t i = 0; loader->result == 0 && i < provision->routes.count; i++) {
		uint8_t *state = &loader->provision->undo_log->routes[i];
		enum request_kind request = *state == ENTRY_SUPERSEDES ? REQUEST_REPLACE
		                            : *state == ENTRY_REJOINS  ? REQUEST_JOIN
		                                                       : REQUEST_ADD;

		if (provision->routes.items[i].stage == stage && mark_requested(state))
			check_link(loader, i,
			           request_route(loader->batch, request,
			                         &provision->routes.items[i], i));
	}
	batch_flush(loader->batch);
}

void loader_check_survey(struct loader *loader, int result)
{
	if (result != 0 && loader->result == 0)
		loader->result =
			error_set(loader->error, -result,
		                  "cannot list Linux's addresses, neighbours and routes: %s",
		                  strerror(-result));
}

static void write_ahead(struct loader *loader, enum record_scope scope)
{
	if (loader->result == 0)
		loader->result =
			record_write(loader->record, loader->provision, scope, loader->error);
}

/* Surveys the routes only after adding the addresses, since those bring routes with them. */
void loader_add_all(struct loader *loader)
{
	loader->batch->context = loader;
	write_ahead(loader, RECORD_NEW_ADDRESSES_AND_NEIGHBORS);
	add_addresses(loader);
	add_neighbors(loader);
	if (loader->result == 0)
		loader_check_survey(loader, survey_found_routes(loader->provision, loader->batch));
	write_ahead(loader, RECORD_NEW_ROUTES);
	for (enum route_stage stage = 0; stage < STAGES; stage++)
		add_routes(loader, stage);
}

/* Ignores refusals, which here mean that the entry is gone already. */
void loader_undo(struct loader *loader)
{
	const struct provision *provision = loader->provision;
	struct undo_log *undo_log = provision->undo_log;
	struct request_batch *batch = loader->batch;

	batch->refused = NULL;
	for (size_t i = 0; i < provision->routes.count; i++) {
		if (undo_log->routes[i] == ENTRY_ADDED)
			request_route(batch, REQUEST_DELETE, &provision->routes.items[i], i);
	}
	for (size_t i = 0; i < provision->neighbors.count; i++) {
		if (undo_log->neighbors[i] == ENTRY_ADDED)
			request_neighbor(batch, REQUEST_DELETE, &provision->neighbors.items[i], i);
	}
	for (size_t i = 0; i < undo_log->displaced.count; i++)
		request_dumped(batch, undo_log->displaced.items[i], 0, i);
	for (size_t i = provision->addresses.count; i-- > 0;) {
		if (undo_log->addresses[i] == ENTRY_ADDED)
			request_address(batch, REQUEST_DELETE, &provision->addresses.items[i], i);
	}
	batch_flush(batch);
	undo_log_clear(undo_log);
}
