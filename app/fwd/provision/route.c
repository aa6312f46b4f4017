#include "provision/route.h"

#include <errno.h>
#include <search.h>
#include <string.h>
#include <sys/param.h>

#include "fwd/base/log.h"
#include "provision/grow.h"

enum {
	ROUTES_MAX = 1 << 24,
	ROUTES_TO_A_PREFIX_MAX = 4096,
};

bool route_has_metrics(const struct route_spec *spec)
{
	static const uint32_t none[ROUTE_METRICS];

	return memcmp(spec->metrics, none, sizeof(none)) != 0 ||
	       spec->congestion_control[0] != '\0';
}

static uint32_t *slot_at(const struct provision *provision, const struct ip_prefix *prefix,
                         size_t probe)
{
	const uint64_t golden_ratio = 0x9e3779b97f4a7c15;
	uint64_t halves[2], hash = prefix->length;

	memcpy(halves, prefix->address.bytes, sizeof(halves));
	for (unsigned i = 0; i < 2; i++) {
		hash = (hash ^ halves[i]) * golden_ratio;
		hash ^= hash >> 32;
	}
	hash = hash * golden_ratio >> 32;
	return &provision->route_slots[(hash + probe) & (provision->route_slot_count - 1)];
}

struct route *route_find(const struct provision *provision, const struct ip_prefix *prefix,
                         size_t *cursor)
{
	while (provision->route_count > 0) {
		uint32_t slot = *slot_at(provision, prefix, (*cursor)++);

		if (slot == 0)
			break;
		if (memcmp(&provision->routes[slot - 1].prefix, prefix, sizeof(*prefix)) == 0)
			return &provision->routes[slot - 1];
	}
	return NULL;
}

static void index_route(struct provision *provision, size_t index)
{
	uint32_t *slot;
	size_t probe = 0;

	do
		slot = slot_at(provision, &provision->routes[index].prefix, probe++);
	while (*slot != 0);
	*slot = index + 1;
}

static bool make_room(struct provision *provision)
{
	struct route *routes = grow(provision->routes, provision->route_count, sizeof(*routes));
	size_t slot_count = MAX(16, 4 * provision->route_count);
	uint32_t *slots;

	if (routes == NULL)
		return false;
	provision->routes = routes;
	if (2 * provision->route_count < provision->route_slot_count)
		return true;
	slots = calloc(slot_count, sizeof(*slots));
	if (slots == NULL)
		return false;
	free(provision->route_slots);
	provision->route_slots = slots;
	provision->route_slot_count = slot_count;
	for (size_t i = 0; i < provision->route_count; i++)
		index_route(provision, i);
	return true;
}

int route_append(struct provision *provision, const struct route *route)
{
	if (!make_room(provision))
		return -ENOMEM;
	provision->routes[provision->route_count] = *route;
	index_route(provision, provision->route_count++);
	return 0;
}

static int compare_specs(const void *left, const void *right)
{
	const struct route_spec *a = left, *b = right;

	return a->hop_count - b->hop_count ?: memcmp(left, right, route_spec_size(a->hop_count));
}

struct route_spec *route_intern(struct provision *provision, const struct route_spec *spec)
{
	struct route_spec **found = tfind(spec, &provision->route_specs, compare_specs), *copy;

	if (found != NULL)
		return *found;
	copy = malloc(sizeof(*copy) + spec->hop_count * sizeof(*spec->hops));
	if (copy == NULL)
		return NULL;
	memcpy(copy, spec, route_spec_size(spec->hop_count));
	if (tsearch(copy, &provision->route_specs, compare_specs) != NULL)
		return copy;
	free(copy);
	return NULL;
}

static enum route_stage stage_of(const struct route_spec *spec)
{
	for (unsigned i = 0; i < spec->hop_count; i++) {
		if (spec->hops[i].has_gateway)
			return STAGE_GATEWAY;
	}
	return spec->hop_count > 0 ? STAGE_DIRECT : STAGE_NO_HOP;
}

static bool lead_the_same_way(const struct route_spec *a, const struct route_spec *b)
{
	return a->type == b->type && a->hop_count == b->hop_count &&
	       memcmp(a->hops, b->hops, a->hop_count * sizeof(*a->hops)) == 0;
}

/* `ip route` names every device, and does print routes that differ only in where they lead. */
static bool looks_printed(const struct route *route)
{
	for (unsigned i = 0; i < route->spec->hop_count; i++) {
		if (route->spec->hops[i].device[0] == '\0')
			return false;
	}
	return route->verb == VERB_NONE && route->spec->hop_count > 0;
}

/* The earlier routes with the same table, prefix and metric. */
struct rivals {
	struct route *last;
	const struct route *identical;
	unsigned count, prefix_count;
	uint8_t stage;
};

static struct rivals find_rivals(const struct provision *provision, const struct route *route)
{
	struct rivals rivals = {0};
	struct route *other;

	for (size_t cursor = 0; (other = route_find(provision, &route->prefix, &cursor)) != NULL;) {
		rivals.prefix_count++;
		if (other->metric != route->metric || other->spec->table != route->spec->table)
			continue;
		if (lead_the_same_way(other->spec, route->spec))
			rivals.identical = other;
		rivals.last = other;
		rivals.count++;
		rivals.stage = MAX(rivals.stage, other->stage);
	}
	return rivals;
}

static int replace_rival(const struct rivals *rivals, struct route *route, struct error *error)
{
	if (rivals->count != 1)
		return error_set(
			error, EINVAL,
			"%u earlier routes lead to %s at this metric, so which to replace is "
			"unclear\n  write only the routes that are to exist",
			rivals->count, ip_prefix_text(&route->prefix).text);
	route->verb = rivals->last->verb;
	*rivals->last = *route;
	return 0;
}

static int follow_rivals(const struct rivals *rivals, struct route *route, struct error *error)
{
	const struct route *rival = rivals->identical != NULL ? rivals->identical : rivals->last;

	if (rivals->identical == NULL && looks_printed(route)) {
		route->verb = VERB_APPEND;
		if (route->spec->protocol != RTPROT_KERNEL)
			log_warning(
				"%s:%u: %s has the metric of the route at %s:%u, and is appended to it",
				route->spec->path, route->line, ip_prefix_text(&route->prefix).text,
				rival->spec->path, rival->line);
	}
	if (rivals->identical != NULL ||
	    (route->verb != VERB_APPEND && route->verb != VERB_PREPEND))
		return error_set(
			error, EEXIST,
			"a route to %s with metric %u is already given at %s:%u\n"
			"  remove one, give a backup a higher metric, or join them with `nexthop`",
			ip_prefix_text(&route->prefix).text, route->metric, rival->spec->path,
			rival->line);
	route->stage = MAX(route->stage, rivals->stage);
	return 0;
}

int route_store(struct provision *provision, const struct route *route, struct error *error)
{
	struct route stored = *route;
	struct rivals rivals;

	stored.stage = stage_of(route->spec);
	stored.spec = route_intern(provision, route->spec);
	if (stored.spec == NULL)
		return error_set(error, ENOMEM, "out of memory");
	rivals = find_rivals(provision, route);
	if (route->verb == VERB_CHANGE && rivals.count == 0)
		return error_set(error, ENOENT,
		                 "no earlier line gives the route to change\n  write `replace`");
	if (rivals.count > 0 && (route->verb == VERB_REPLACE || route->verb == VERB_CHANGE))
		return replace_rival(&rivals, &stored, error);
	if (rivals.count > 0 && follow_rivals(&rivals, &stored, error) != 0)
		return -EEXIST;
	if (provision->route_count == ROUTES_MAX || rivals.prefix_count == ROUTES_TO_A_PREFIX_MAX)
		return error_set(error, E2BIG, "the limits are %d routes, and %d to one prefix",
		                 ROUTES_MAX, ROUTES_TO_A_PREFIX_MAX);
	if (stored.verb == VERB_NONE)
		stored.verb = stored.spec->protocol == RTPROT_KERNEL ? VERB_APPEND : VERB_ADD;
	return route_append(provision, &stored) == 0 ? 0
	                                             : error_set(error, ENOMEM, "out of memory");
}
