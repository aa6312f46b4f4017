#include <string.h>
#include <sys/param.h>
#include <sys/socket.h>

#include "apply/survey.h"
#include "provision/route.h"

/* Where a route stands among the others. */
struct route_place {
	uint32_t table, metric;
	struct ip_prefix prefix;
};

/* A route as Linux dumped it. */
struct dumped_route {
	const struct rtmsg *header;
	const struct nlattr *attributes[RTA_NH_ID + 1];
	struct route_place place;
};

struct route_survey {
	const struct provision *provision;
	struct undo_log *owned;
	struct request_batch *batch;
	struct route_place last; /* of the route before */
	int result;
};

/* How a spec's next hops compare with those of a dumped route. */
enum overlap {
	OVERLAP_NONE,
	OVERLAP_ALL,
	/* Linux dumps the IPv6 routes of one place as one, with the attributes of the first. */
	OVERLAP_FIRST,
	OVERLAP_LATER,
};

/* Returns false for a route of a kind that no provision has. */
static bool read_route(const struct nlmsghdr *message, struct dumped_route *route)
{
	const struct rtmsg *header = netlink_header(message, sizeof(*header));
	struct route_place *place = &route->place;
	enum ip_family family;
	const void *destination;

	if (header == NULL || (header->rtm_family != AF_INET && header->rtm_family != AF_INET6) ||
	    header->rtm_tos != 0 || header->rtm_src_len != 0 || (header->rtm_flags & RTM_F_CLONED))
		return false;
	route->header = header;
	netlink_attributes(message, sizeof(*header), route->attributes,
	                   MNL_ARRAY_SIZE(route->attributes));
	family = header->rtm_family == AF_INET ? IPV4 : IPV6;
	destination = netlink_payload(route->attributes[RTA_DST], ip_bits(family) / 8);
	memset(place, 0, sizeof(*place));
	place->table = netlink_u32(route->attributes[RTA_TABLE], header->rtm_table);
	place->metric = netlink_u32(route->attributes[RTA_PRIORITY], 0);
	place->prefix.address.family = family;
	place->prefix.length = header->rtm_dst_len;
	if (destination != NULL)
		place->prefix.address = ip_address_of(family, destination);
	return true;
}

static const struct provision_route *next_at(const struct provision *provision,
                                             const struct route_place *place, size_t *cursor)
{
	const struct provision_route *route;

	do
		route = route_find(provision, &place->prefix, cursor);
	while (route != NULL && (route->stage == STAGE_NEVER || route->metric != place->metric ||
	                         route->spec->table != place->table));
	return route;
}

static bool holds(const struct nlattr *attribute, size_t offset, const struct ip_address *address)
{
	size_t size = ip_bits(address->family) / 8;
	const char *payload = netlink_payload(attribute, offset + size);

	return payload != NULL && memcmp(payload + offset, address->bytes, size) == 0;
}

static bool same_nexthop(struct request_batch *batch, const struct provision_nexthop *nexthop,
                         int link_index, const struct nlattr *const *attributes)
{
	if (nexthop->device[0] != '\0' && batch_link_index(batch, nexthop->device) != link_index)
		return false;
	if (!nexthop->has_gateway)
		return attributes[RTA_GATEWAY] == NULL && attributes[RTA_VIA] == NULL;
	return holds(attributes[RTA_GATEWAY], 0, &nexthop->gateway) ||
	       holds(attributes[RTA_VIA], sizeof(struct rtvia), &nexthop->gateway);
}

static enum overlap compare_multipath(struct request_batch *batch, const struct route_spec *spec,
                                      const struct nlattr *multipath)
{
	struct rtnexthop *next = mnl_attr_get_payload(multipath);
	int left = mnl_attr_get_payload_len(multipath);
	unsigned seen = 0, matched = 0;
	bool leads = false;

	for (; left >= (int)sizeof(*next) && RTNH_OK(next, left); seen++) {
		const struct provision_nexthop *nexthop = &spec->nexthops[matched];
		const struct nlattr *attributes[RTA_VIA + 1];

		netlink_attributes_in(RTNH_DATA(next), next->rtnh_len - sizeof(*next), attributes,
		                      MNL_ARRAY_SIZE(attributes));
		if (matched < spec->nexthop_count &&
		    (spec->nexthop_count == 1 || next->rtnh_hops == nexthop->extra_weight) &&
		    same_nexthop(batch, nexthop, next->rtnh_ifindex, attributes)) {
			leads |= seen == 0;
			matched++;
		}
		left -= RTNH_ALIGN(next->rtnh_len);
		next = RTNH_NEXT(next);
	}
	if (matched < spec->nexthop_count || (matched < seen && spec->family == IPV4))
		return OVERLAP_NONE;
	if (matched == seen)
		return OVERLAP_ALL;
	return leads ? OVERLAP_FIRST : OVERLAP_LATER;
}

static enum overlap compare_nexthops(struct request_batch *batch, const struct route_spec *spec,
                                     const struct dumped_route *dumped)
{
	const struct nlattr *const *attributes = dumped->attributes;

	if (spec->nexthop_count == 0)
		return OVERLAP_ALL;
	if (attributes[RTA_MULTIPATH] != NULL)
		return compare_multipath(batch, spec, attributes[RTA_MULTIPATH]);
	return spec->nexthop_count == 1 &&
	                       same_nexthop(batch, spec->nexthops,
	                                    netlink_u32(attributes[RTA_OIF], 0), attributes)
	               ? OVERLAP_ALL
	               : OVERLAP_NONE;
}

/* Linux lowers these three in silence (ip_metrics_convert). */
static uint32_t metric_in_linux(const struct route_spec *spec, unsigned metric)
{
	static const uint32_t limits[ROUTE_METRICS] = {
		[RTAX_MTU] = 65520, [RTAX_ADVMSS] = 65495, [RTAX_HOPLIMIT] = 255};

	return limits[metric] != 0 ? MIN(spec->metrics[metric], limits[metric])
	                           : spec->metrics[metric];
}

static bool same_metrics(const struct route_spec *spec, const struct nlattr *nest)
{
	const struct nlattr *metrics[ROUTE_METRICS];
	const char *algorithm;

	netlink_nested(nest, metrics, ROUTE_METRICS);
	for (unsigned i = 0; i < ROUTE_METRICS; i++) {
		if (i != RTAX_CC_ALGO && netlink_u32(metrics[i], 0) != metric_in_linux(spec, i))
			return false;
	}
	algorithm = netlink_payload(metrics[RTAX_CC_ALGO], 1);
	return strcmp(algorithm != NULL ? algorithm : "", spec->congestion_control) == 0;
}

/* Whether the dumped route does all that the spec asks, next hops aside. */
static bool satisfies(const struct route_spec *spec, const struct dumped_route *dumped)
{
	return dumped->header->rtm_type == spec->type &&
	       same_metrics(spec, dumped->attributes[RTA_METRICS]) &&
	       (!spec->has_source || holds(dumped->attributes[RTA_PREFSRC], 0, &spec->source));
}

/* Whether it also has nothing else, that would show another's hand. */
static bool is_unchanged(const struct route_spec *spec, const struct dumped_route *dumped)
{
	const struct rtmsg *header = dumped->header;
	const uint8_t *preference = netlink_payload(dumped->attributes[RTA_PREF], 1);
	bool gets_boot = spec->family == IPV6 && spec->protocol == RTPROT_UNSPEC;

	return satisfies(spec, dumped) &&
	       header->rtm_protocol == (gets_boot ? RTPROT_BOOT : spec->protocol) &&
	       (spec->family == IPV6 || header->rtm_scope == spec->scope) &&
	       (spec->has_source || dumped->attributes[RTA_PREFSRC] == NULL) &&
	       (preference == NULL || *preference == spec->preference) &&
	       dumped->attributes[RTA_NH_ID] == NULL && dumped->attributes[RTA_ENCAP] == NULL &&
	       dumped->attributes[RTA_FLOW] == NULL;
}

static bool is_same_place(const struct route_place *a, const struct route_place *b)
{
	return a->table == b->table && a->metric == b->metric &&
	       memcmp(&a->prefix, &b->prefix, sizeof(a->prefix)) == 0;
}

static void mark_owned(const struct nlmsghdr *message, void *context)
{
	struct route_survey *survey = context;
	const struct provision *provision = survey->provision;
	const struct provision_route *route;
	struct dumped_route dumped;
	bool is_first;

	if (!read_route(message, &dumped))
		return;
	is_first = !is_same_place(&survey->last, &dumped.place);
	survey->last = dumped.place;
	for (size_t cursor = 0; (route = next_at(provision, &dumped.place, &cursor)) != NULL;) {
		size_t index = route - provision->routes.items;
		enum overlap overlap = compare_nexthops(survey->batch, route->spec, &dumped);

		if (provision->undo_log->routes[index] != ENTRY_ADDED || overlap == OVERLAP_NONE ||
		    (overlap != OVERLAP_LATER && !is_unchanged(route->spec, &dumped)))
			continue;
		survey->owned->routes[index] =
			is_first && overlap == OVERLAP_ALL ? ENTRY_INTACT : ENTRY_CROWDED;
	}
}

static bool makes_needless(struct request_batch *batch, const struct provision_route *route,
                           const struct dumped_route *dumped)
{
	enum overlap overlap = compare_nexthops(batch, route->spec, dumped);

	if (route->verb == VERB_REPLACE && overlap != OVERLAP_ALL)
		return false;
	return overlap == OVERLAP_LATER ||
	       (overlap != OVERLAP_NONE && satisfies(route->spec, dumped));
}

static void mark_found(const struct nlmsghdr *message, void *context)
{
	struct route_survey *survey = context;
	const struct provision *provision = survey->provision;
	const struct provision_route *route;
	struct dumped_route dumped;

	if (!read_route(message, &dumped))
		return;
	for (size_t cursor = 0; (route = next_at(provision, &dumped.place, &cursor)) != NULL;) {
		uint8_t *state = &provision->undo_log->routes[route - provision->routes.items];

		if (*state != ENTRY_ABSENT && *state != ENTRY_REJOINS)
			continue;
		if (makes_needless(survey->batch, route, &dumped)) {
			*state = ENTRY_FOUND;
		} else if (route->verb == VERB_REPLACE) {
			*state = ENTRY_DISPLACES;
			survey->result =
				survey->result
					?: undo_log_save_displaced(provision->undo_log, message);
		}
	}
}

static bool has_route_in(const struct provision *provision, enum entry_state state)
{
	for (size_t i = 0; i < provision->routes.count; i++) {
		if (provision->undo_log->routes[i] == state &&
		    provision->routes.items[i].stage != STAGE_NEVER)
			return true;
	}
	return false;
}

static int dump(struct route_survey survey, netlink_reader *mark)
{
	int result;

	netlink_begin(&survey.batch->netlink, RTM_GETROUTE, NLM_F_DUMP, sizeof(struct rtmsg));
	result = netlink_call(&survey.batch->netlink, mark, &survey);
	return result ?: survey.result;
}

int survey_owned_routes(const struct provision *old, struct undo_log *owned,
                        struct request_batch *batch)
{
	if (!has_route_in(old, ENTRY_ADDED))
		return 0;
	return dump((struct route_survey){.provision = old, .owned = owned, .batch = batch},
	            mark_owned);
}

int survey_found_routes(const struct provision *fresh, struct request_batch *batch)
{
	if (!has_route_in(fresh, ENTRY_ABSENT) && !has_route_in(fresh, ENTRY_REJOINS))
		return 0;
	return dump((struct route_survey){.provision = fresh, .batch = batch}, mark_found);
}

bool survey_route_is_displaced(const struct provision *provision, const struct nlmsghdr *dumped)
{
	const struct provision_route *entry;
	struct dumped_route route;

	if (!read_route(dumped, &route))
		return false;
	for (size_t cursor = 0; (entry = next_at(provision, &route.place, &cursor)) != NULL;) {
		if (provision->undo_log->routes[entry - provision->routes.items] == ENTRY_ADDED)
			return true;
	}
	return false;
}

void survey_mark_displacers(const struct provision *provision, const struct nlmsghdr *dumped,
                            struct undo_log *marks)
{
	const struct provision_route *entry;
	struct dumped_route route;

	if (dumped->nlmsg_type != RTM_NEWROUTE || !read_route(dumped, &route))
		return;
	for (size_t cursor = 0; (entry = next_at(provision, &route.place, &cursor)) != NULL;) {
		if (provision->undo_log->routes[entry - provision->routes.items] == ENTRY_ADDED)
			marks->routes[entry - provision->routes.items] = ENTRY_ADDED;
	}
}
