#include "provision/survey.h"

#include <string.h>

#include "provision/route.h"

struct survey {
	const struct provision *provision;
	struct ledger *ledger;
	struct batch *batch;
	int result;
};

static bool holds(const struct nlattr *attribute, size_t offset, const struct ip_address *address)
{
	size_t size = ip_bits(address->family) / 8;
	const char *payload = netlink_payload(attribute, offset + size);

	return payload != NULL && memcmp(payload + offset, address->bytes, size) == 0;
}

static bool same_hop(struct survey *survey, const struct route_hop *hop, int link_index,
                     const struct nlattr *const *attributes)
{
	if (hop->device[0] != '\0' && batch_link_index(survey->batch, hop->device) != link_index)
		return false;
	if (!hop->has_gateway)
		return attributes[RTA_GATEWAY] == NULL && attributes[RTA_VIA] == NULL;
	return holds(attributes[RTA_GATEWAY], 0, &hop->gateway) ||
	       holds(attributes[RTA_VIA], sizeof(struct rtvia), &hop->gateway);
}

static bool same_paths(struct survey *survey, const struct route_spec *spec,
                       const struct nlattr *multipath)
{
	struct rtnexthop *next = mnl_attr_get_payload(multipath);
	int left = mnl_attr_get_payload_len(multipath);

	for (const struct route_hop *hop = spec->hops; hop < spec->hops + spec->hop_count; hop++) {
		const struct nlattr *attributes[RTA_VIA + 1];

		if (left < (int)sizeof(*next) || !RTNH_OK(next, left))
			return false;
		netlink_attributes_in(RTNH_DATA(next), next->rtnh_len - sizeof(*next), attributes,
		                      MNL_ARRAY_SIZE(attributes));
		if (next->rtnh_hops != hop->extra_weight ||
		    !same_hop(survey, hop, next->rtnh_ifindex, attributes))
			return false;
		left -= RTNH_ALIGN(next->rtnh_len);
		next = RTNH_NEXT(next);
	}
	return left == 0;
}

static bool same_metrics(const struct route_spec *spec, const struct nlattr *nest)
{
	const struct nlattr *metrics[ROUTE_METRICS] = {0};
	const char *algorithm;

	if (nest != NULL)
		netlink_attributes_in(mnl_attr_get_payload(nest), mnl_attr_get_payload_len(nest),
		                      metrics, ROUTE_METRICS);
	for (unsigned i = 0; i < ROUTE_METRICS; i++) {
		if (i != RTAX_CC_ALGO && netlink_u32(metrics[i], 0) != spec->metrics[i])
			return false;
	}
	algorithm = netlink_payload(metrics[RTAX_CC_ALGO], 1);
	return strcmp(algorithm != NULL ? algorithm : "", spec->congestion_control) == 0;
}

static bool same_route(struct survey *survey, const struct route_spec *spec,
                       const struct rtmsg *header, const struct nlattr *const *attributes)
{
	if (header->rtm_type != spec->type || !same_metrics(spec, attributes[RTA_METRICS]) ||
	    (spec->has_source && !holds(attributes[RTA_PREFSRC], 0, &spec->source)))
		return false;
	if (spec->hop_count == 0)
		return header->rtm_protocol == spec->protocol;
	if (attributes[RTA_MULTIPATH] != NULL)
		return same_paths(survey, spec, attributes[RTA_MULTIPATH]);
	return spec->hop_count == 1 &&
	       same_hop(survey, spec->hops, netlink_u32(attributes[RTA_OIF], 0), attributes);
}

static void compare(const struct nlmsghdr *message, void *context)
{
	struct survey *survey = context;
	struct ledger *ledger = survey->ledger;
	const struct rtmsg *header = netlink_header(message, sizeof(*header));
	const struct nlattr *attributes[RTA_VIA + 1];
	struct ip_prefix prefix = {0};
	const struct route *route;
	const void *destination;

	if (header == NULL || (header->rtm_family != AF_INET && header->rtm_family != AF_INET6) ||
	    header->rtm_tos != 0 || header->rtm_src_len != 0 || (header->rtm_flags & RTM_F_CLONED))
		return;
	netlink_attributes(message, sizeof(*header), attributes, MNL_ARRAY_SIZE(attributes));
	prefix.address.family = header->rtm_family == AF_INET ? IPV4 : IPV6;
	prefix.length = header->rtm_dst_len;
	destination = netlink_payload(attributes[RTA_DST], ip_bits(prefix.address.family) / 8);
	if (destination != NULL)
		prefix.address = ip_address_of(prefix.address.family, destination);

	for (size_t cursor = 0;
	     (route = route_find(survey->provision, &prefix, &cursor)) != NULL;) {
		uint8_t *state = &ledger->routes[route - survey->provision->routes];

		if (*state != ENTRY_ABSENT || route->stage == STAGE_NEVER ||
		    route->metric != netlink_u32(attributes[RTA_PRIORITY], 0) ||
		    route->spec->table != netlink_u32(attributes[RTA_TABLE], header->rtm_table))
			continue;
		if (same_route(survey, route->spec, header, attributes)) {
			*state = ENTRY_FOUND;
		} else if (route->verb == VERB_REPLACE) {
			*state = ENTRY_DISPLACES;
			survey->result = survey->result ?: ledger_save_displaced(ledger, message);
		}
	}
}

int survey_routes(const struct provision *provision, struct ledger *ledger, struct batch *batch)
{
	struct survey survey = {provision, ledger, batch, 0};
	int result;

	if (provision->route_count == 0)
		return 0;
	netlink_begin(&batch->netlink, RTM_GETROUTE, NLM_F_DUMP, sizeof(struct rtmsg));
	result = netlink_call(&batch->netlink, compare, &survey);
	return result ?: survey.result;
}
