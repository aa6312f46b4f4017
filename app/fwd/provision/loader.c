/* An entry is marked as added when it is requested, and unmarked if Linux refuses it. */
#include "provision/loader.h"

#include <errno.h>
#include <string.h>

#include "provision/request.h"
#include "provision/survey.h"

static void fail(struct loader *loader, int code, struct origin origin, const char *kind,
                 struct ip_text subject, const char *words)
{
	if (loader->result != 0)
		return;
	loader->result =
		error_set(loader->error, -code, "%s:%u: Linux refuses the %s %s: %s%s", origin.path,
	                  origin.line, kind, subject.text, words,
	                  code == -EEXIST ? "\n  the namespace has another at this metric: "
	                                    "delete it, or write `route replace`"
	                                  : "");
}

static void address_refused(uint32_t index, int code, const char *words, void *context)
{
	struct loader *loader = context;
	const struct address *address = &loader->provision->addresses[index];

	loader->ledger->addresses[index] = code == -EEXIST ? ENTRY_FOUND : ENTRY_ABSENT;
	if (code != -EEXIST)
		fail(loader, code, address->origin, "address", ip_prefix_text(&address->prefix),
		     words);
}

static void neighbor_refused(uint32_t index, int code, const char *words, void *context)
{
	struct loader *loader = context;
	const struct neighbor *neighbor = &loader->provision->neighbors[index];

	loader->ledger->neighbors[index] = ENTRY_ABSENT;
	fail(loader, code, neighbor->origin, "neighbour", ip_address_text(&neighbor->address),
	     words);
}

static void route_refused(uint32_t index, int code, const char *words, void *context)
{
	struct loader *loader = context;
	const struct route *route = &loader->provision->routes[index];

	loader->ledger->routes[index] = ENTRY_ABSENT;
	fail(loader, code, (struct origin){route->spec->path, route->line}, "route to",
	     ip_prefix_text(&route->prefix), words);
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
	for (size_t i = 0; loader->result == 0 && i < provision->address_count; i++) {
		loader->ledger->addresses[i] = ENTRY_ADDED;
		check_link(
			loader, i,
			request_address(loader->batch, REQUEST_ADD, &provision->addresses[i], i));
	}
	batch_flush(loader->batch);
}

static void add_neighbors(struct loader *loader)
{
	const struct provision *provision = loader->provision;

	loader->batch->refused = neighbor_refused;
	for (size_t i = 0; loader->result == 0 && i < provision->neighbor_count; i++) {
		if (!mark_requested(&loader->ledger->neighbors[i]))
			continue;
		check_link(
			loader, i,
			request_neighbor(loader->batch, REQUEST_ADD, &provision->neighbors[i], i));
	}
	batch_flush(loader->batch);
}

static void add_routes(struct loader *loader, enum route_stage stage)
{
	const struct provision *provision = loader->provision;

	loader->batch->refused = route_refused;
	for (size_t i = 0; loader->result == 0 && i < provision->route_count; i++) {
		uint8_t *state = &loader->ledger->routes[i];
		enum request request = *state == ENTRY_SUPERSEDES ? REQUEST_REPLACE : REQUEST_ADD;

		if (provision->routes[i].stage == stage && mark_requested(state))
			check_link(loader, i,
			           request_route(loader->batch, request, &provision->routes[i], i));
	}
	batch_flush(loader->batch);
}

void loader_survey(struct loader *loader, const struct provision *provision, struct ledger *ledger)
{
	int result = loader->result == 0 ? survey_routes(provision, ledger, loader->batch) : 0;

	if (result != 0)
		loader->result = error_set(loader->error, -result, "cannot list Linux's routes: %s",
		                           strerror(-result));
}

void loader_add_all(struct loader *loader)
{
	add_addresses(loader);
	add_neighbors(loader);
	loader_survey(loader, loader->provision, loader->ledger);
	for (enum route_stage stage = 0; stage < STAGES; stage++)
		add_routes(loader, stage);
}

/*
 * A blackhole that was found is taken as an earlier run's. A route that was found on another
 * interface is left, as it may be the one by which the operator is logged in.
 */
static bool is_to_withdraw(const struct route *route, enum entry_state state)
{
	if (state == ENTRY_FOUND)
		return route->spec->hop_count == 0;
	return state == ENTRY_ADDED && route->spec->outlives_twins;
}

/* Refusals do not matter here: they mean that the entry is gone already. */
static void take_back(const struct provision *provision, struct batch *batch, bool everything)
{
	struct ledger *ledger = provision->ledger;

	batch->refused = NULL;
	for (size_t i = 0; i < provision->route_count; i++) {
		const struct route *route = &provision->routes[i];

		if (everything ? ledger->routes[i] == ENTRY_ADDED
		               : is_to_withdraw(route, ledger->routes[i]))
			request_route(batch, REQUEST_DELETE, route, i);
	}
	for (size_t i = 0; i < ledger->displaced_count; i++)
		request_dumped_route(batch, ledger->displaced[i], 0, i);
	for (size_t i = 0; everything && i < provision->neighbor_count; i++) {
		if (ledger->neighbors[i] == ENTRY_ADDED)
			request_neighbor(batch, REQUEST_DELETE, &provision->neighbors[i], i);
	}
	for (size_t i = provision->address_count; everything && i-- > 0;) {
		if (ledger->addresses[i] == ENTRY_ADDED)
			request_address(batch, REQUEST_DELETE, &provision->addresses[i], i);
	}
	batch_flush(batch);
	ledger_clear(ledger);
}

void loader_undo(struct loader *loader)
{
	take_back(loader->provision, loader->batch, true);
}

void loader_withdraw(struct loader *loader)
{
	take_back(loader->provision, loader->batch, false);
}

int loader_open(struct loader *loader, const struct provision *provision, const struct netns *netns,
                struct error *error)
{
	int result;

	*loader = (struct loader){
		.provision = provision, .ledger = provision->ledger, .error = error};
	result = batch_open(&loader->batch, netns);
	if (result != 0)
		return error_set(error, -result, "cannot open a netlink socket: %s",
		                 strerror(-result));
	loader->batch->context = loader;
	loader->batch->site = &provision->site;
	return 0;
}

void loader_close(struct loader *loader)
{
	batch_close(loader->batch);
}
