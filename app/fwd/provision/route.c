#include "provision/route.h"

#include <errno.h>
#include <search.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "fwd/base/log.h"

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

struct provision_route *route_find(const struct provision *provision,
                                   const struct ip_prefix *prefix, size_t *cursor)
{
	while (provision->routes.count > 0) {
		uint32_t slot = *slot_at(provision, prefix, (*cursor)++);

		if (slot == 0)
			break;
		if (memcmp(&provision->routes.items[slot - 1].prefix, prefix, sizeof(*prefix)) == 0)
			return &provision->routes.items[slot - 1];
	}
	return NULL;
}

static void index_route(struct provision *provision, size_t index)
{
	uint32_t *slot;
	size_t probe = 0;

	do
		slot = slot_at(provision, &provision->routes.items[index].prefix, probe++);
	while (*slot != 0);
	*slot = index + 1;
}

/* Makes room for one more route, and keeps the hash table at most half full. */
static bool make_room(struct provision *provision)
{
	size_t slot_count = MAX(16, 4 * provision->routes.count);
	uint32_t *slots;

	if (!array_reserve(&provision->routes))
		return false;
	if (2 * provision->routes.count < provision->route_slot_count)
		return true;
	slots = calloc(slot_count, sizeof(*slots));
	if (slots == NULL)
		return false;
	free(provision->route_slots);
	provision->route_slots = slots;
	provision->route_slot_count = slot_count;
	for (size_t i = 0; i < provision->routes.count; i++)
		index_route(provision, i);
	return true;
}

int route_append(struct provision *provision, const struct provision_route *route)
{
	if (!make_room(provision))
		return -ENOMEM;
	provision->routes.items[provision->routes.count] = *route;
	index_route(provision, provision->routes.count++);
	return 0;
}

static int compare_specs(const void *left, const void *right)
{
	const struct route_spec *a = left, *b = right;

	return a->nexthop_count - b->nexthop_count
	               ?: memcmp(left, right, route_spec_size(a->nexthop_count));
}

struct route_spec *route_intern(struct provision *provision, const struct route_spec *spec)
{
	struct route_spec **found = tfind(spec, &provision->route_specs, compare_specs), *copy;

	if (found != NULL)
		return *found;
	copy = malloc(sizeof(*copy) + spec->nexthop_count * sizeof(*spec->nexthops));
	if (copy == NULL)
		return NULL;
	memcpy(copy, spec, route_spec_size(spec->nexthop_count));
	if (tsearch(copy, &provision->route_specs, compare_specs) != NULL)
		return copy;
	free(copy);
	return NULL;
}

static enum route_stage stage_of(const struct route_spec *spec)
{
	for (unsigned i = 0; i < spec->nexthop_count; i++) {
		if (spec->nexthops[i].has_gateway)
			return STAGE_GATEWAY;
	}
	return spec->nexthop_count > 0 ? STAGE_DIRECT : STAGE_NO_NEXTHOP;
}

static bool have_same_nexthops(const struct route_spec *a, const struct route_spec *b)
{
	return a->type == b->type && a->nexthop_count == b->nexthop_count &&
	       memcmp(a->nexthops, b->nexthops, a->nexthop_count * sizeof(*a->nexthops)) == 0;
}

/* Whether the line could be from `ip route`, which has no verb and names every device. */
static bool looks_printed(const struct provision_route *route)
{
	for (unsigned i = 0; i < route->spec->nexthop_count; i++) {
		if (route->spec->nexthops[i].device[0] == '\0')
			return false;
	}
	return route->verb == VERB_NONE && route->spec->nexthop_count > 0;
}

/* The earlier routes with the same table, prefix and metric. */
struct duplicates {
	struct provision_route *last;
	const struct provision_route *identical;
	unsigned count, prefix_count;
	uint8_t stage;
};

static struct duplicates find_duplicates(const struct provision *provision,
                                         const struct provision_route *route)
{
	struct duplicates duplicates = {0};
	struct provision_route *other;

	for (size_t cursor = 0; (other = route_find(provision, &route->prefix, &cursor)) != NULL;) {
		duplicates.prefix_count++;
		if (other->metric != route->metric || other->spec->table != route->spec->table)
			continue;
		if (have_same_nexthops(other->spec, route->spec))
			duplicates.identical = other;
		duplicates.last = other;
		duplicates.count++;
		duplicates.stage = MAX(duplicates.stage, other->stage);
	}
	return duplicates;
}

static int replace_duplicate(const struct duplicates *duplicates, struct provision_route *route,
                             struct error *error)
{
	if (duplicates->count != 1)
		return error_set(
			error, EINVAL,
			"%u earlier routes lead to %s at this metric, so which to replace is "
			"unclear\n  write only the routes that are to exist",
			duplicates->count, ip_prefix_text(&route->prefix).text);
	route->verb = duplicates->last->verb;
	*duplicates->last = *route;
	return 0;
}

static int follow_duplicates(const struct duplicates *duplicates, struct provision_route *route,
                             struct error *error)
{
	const struct provision_route *duplicate =
		duplicates->identical != NULL ? duplicates->identical : duplicates->last;

	if (duplicates->identical == NULL && looks_printed(route)) {
		route->verb = VERB_APPEND;
		if (route->spec->protocol != RTPROT_KERNEL)
			log_warning(
				"%s:%u: %s has the metric of the route at %s:%u, and is appended to it",
				route->spec->path, route->line, ip_prefix_text(&route->prefix).text,
				duplicate->spec->path, duplicate->line);
	}
	if (duplicates->identical != NULL ||
	    (route->verb != VERB_APPEND && route->verb != VERB_PREPEND))
		return error_set(
			error, EEXIST,
			"a route to %s with metric %u is already given at %s:%u\n"
			"  remove one, give a backup a higher metric, or join them with `nexthop`",
			ip_prefix_text(&route->prefix).text, route->metric, duplicate->spec->path,
			duplicate->line);
	route->stage = MAX(route->stage, duplicates->stage);
	return 0;
}

int route_store(struct provision *provision, const struct provision_route *route,
                struct error *error)
{
	struct provision_route stored = *route;
	struct duplicates duplicates;

	stored.stage = stage_of(route->spec);
	stored.spec = route_intern(provision, route->spec);
	if (stored.spec == NULL)
		return error_set(error, ENOMEM, "out of memory");
	duplicates = find_duplicates(provision, route);
	if (route->verb == VERB_CHANGE && duplicates.count == 0)
		return error_set(error, ENOENT,
		                 "no earlier line gives the route to change\n  write `replace`");
	if (duplicates.count > 0 && (route->verb == VERB_REPLACE || route->verb == VERB_CHANGE))
		return replace_duplicate(&duplicates, &stored, error);
	if (duplicates.count > 0 && follow_duplicates(&duplicates, &stored, error) != 0)
		return -EEXIST;
	if (provision->routes.count == ROUTES_MAX ||
	    duplicates.prefix_count == ROUTES_TO_A_PREFIX_MAX)
		return error_set(error, E2BIG, "the limits are %d routes, and %d to one prefix",
		                 ROUTES_MAX, ROUTES_TO_A_PREFIX_MAX);
	if (stored.verb == VERB_NONE)
		stored.verb = stored.spec->protocol == RTPROT_KERNEL ? VERB_APPEND : VERB_ADD;
	return route_append(provision, &stored) == 0 ? 0
	                                             : error_set(error, ENOMEM, "out of memory");
}
