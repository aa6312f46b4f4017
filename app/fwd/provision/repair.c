#include "provision/repair.h"

#include <errno.h>

#include "fwd/base/log.h"
#include "provision/request.h"
#include "provision/survey.h"

enum {
	WARNINGS_MAX = 10
};

struct repairer {
	const struct provision *provision;
	size_t taken;
	unsigned warnings;
};

/* A place that is taken holds what the operator has put there since, or an IPv6 multipath route. */
static void refused(uint32_t index, int code, const char *words, void *context)
{
	struct repairer *repairer = context;
	const struct route *route = &repairer->provision->routes[index];

	repairer->taken--;
	if (code != -EEXIST && repairer->warnings++ < WARNINGS_MAX)
		log_warning("%s:%u: Linux has lost the route to %s, and will not take it back: %s",
		            route->spec->path, route->line, ip_prefix_text(&route->prefix).text,
		            words);
}

size_t repair(const struct provision *provision, struct ledger *scratch, struct batch *batch)
{
	struct repairer repairer = {.provision = provision};

	batch->refused = NULL;
	for (size_t i = 0; i < provision->neighbor_count; i++) {
		const struct neighbor *neighbor = &provision->neighbors[i];

		if (provision_find_neighbor(provision, neighbor) == neighbor)
			request_neighbor(batch, REQUEST_ADD, neighbor, i);
	}
	batch_flush(batch);
	/* If this fails, more routes are offered than need be, and Linux refuses those. */
	survey_routes(provision, scratch, batch);
	batch->refused = refused;
	batch->context = &repairer;
	for (enum route_stage stage = 0; stage < STAGES; stage++) {
		for (size_t i = 0; i < provision->route_count; i++) {
			if (provision->routes[i].stage != stage ||
			    scratch->routes[i] != ENTRY_ABSENT)
				continue;
			repairer.taken++;
			if (request_route(batch, REQUEST_ADD, &provision->routes[i], i) != NULL)
				refused(i, -ENODEV, "its interface has gone", &repairer);
		}
	}
	batch_flush(batch);
	batch->refused = NULL;
	batch->context = NULL;
	return repairer.taken;
}
