#include "apply/request.h"

#include <string.h>

static void put_address(struct nlmsghdr *message, uint16_t type, const struct ip_address *address)
{
	mnl_attr_put(message, type, ip_bits(address->family) / 8, address->bytes);
}

const char *request_address(struct request_batch *batch, enum request_kind request,
                            const struct provision_address *address, uint32_t tag)
{
	const struct ip_address *ip = &address->prefix.address;
	struct nlmsghdr *message =
		request == REQUEST_ADD
			? batch_begin(batch, RTM_NEWADDR, NLM_F_CREATE | NLM_F_EXCL, tag)
			: batch_begin(batch, RTM_DELADDR, 0, tag);
	struct ifaddrmsg *header = mnl_nlmsg_put_extra_header(message, sizeof(*header));

	header->ifa_family = ip_socket_family(ip->family);
	header->ifa_prefixlen = address->prefix.length;
	/* Skip duplicate address detection: it waits for carrier, and blocks `src` till then. */
	header->ifa_flags = ip->family == IPV6 ? IFA_F_NODAD : 0;
	header->ifa_index = batch_link_index(batch, address->device);
	if (header->ifa_index == 0)
		return address->device;
	put_address(message, IFA_LOCAL, ip);
	batch_commit(batch, message);
	return NULL;
}

const char *request_neighbor(struct request_batch *batch, enum request_kind request,
                             const struct provision_neighbor *neighbor, uint32_t tag)
{
	struct nlmsghdr *message =
		request == REQUEST_ADD
			? batch_begin(batch, RTM_NEWNEIGH, NLM_F_CREATE | NLM_F_REPLACE, tag)
			: batch_begin(batch, RTM_DELNEIGH, 0, tag);
	struct ndmsg *header = mnl_nlmsg_put_extra_header(message, sizeof(*header));

	header->ndm_family = ip_socket_family(neighbor->address.family);
	header->ndm_state = neighbor->state;
	header->ndm_flags = neighbor->flags;
	header->ndm_ifindex = batch_link_index(batch, neighbor->device);
	if (header->ndm_ifindex == 0)
		return neighbor->device;
	put_address(message, NDA_DST, &neighbor->address);
	mnl_attr_put(message, NDA_LLADDR, MAC_BYTES, neighbor->mac);
	batch_commit(batch, message);
	return NULL;
}

static void put_gateway(struct nlmsghdr *message, const struct route_spec *spec,
                        const struct provision_nexthop *nexthop)
{
	struct {
		uint16_t family;
		uint8_t bytes[IP_ADDRESS_BYTES];
	} via = {.family = AF_INET6};

	if (!nexthop->has_gateway)
		return;
	if (nexthop->gateway.family == spec->family) {
		put_address(message, RTA_GATEWAY, &nexthop->gateway);
		return;
	}
	memcpy(via.bytes, nexthop->gateway.bytes, sizeof(via.bytes));
	mnl_attr_put(message, RTA_VIA, sizeof(via), &via);
}

static void put_multipath(struct request_batch *batch, struct nlmsghdr *message,
                          const struct route_spec *spec)
{
	struct nlattr *nest = mnl_attr_nest_start(message, RTA_MULTIPATH);

	for (const struct provision_nexthop *nexthop = spec->nexthops;
	     nexthop < spec->nexthops + spec->nexthop_count; nexthop++) {
		struct rtnexthop *next = mnl_nlmsg_put_extra_header(message, sizeof(*next));

		next->rtnh_flags = nexthop->onlink ? RTNH_F_ONLINK : 0;
		next->rtnh_hops = nexthop->extra_weight;
		next->rtnh_ifindex =
			nexthop->device[0] != '\0' ? batch_link_index(batch, nexthop->device) : 0;
		put_gateway(message, spec, nexthop);
		next->rtnh_len = (char *)mnl_nlmsg_get_payload_tail(message) - (char *)next;
	}
	mnl_attr_nest_end(message, nest);
}

static void put_nexthops(struct request_batch *batch, struct nlmsghdr *message,
                         const struct route_spec *spec)
{
	struct rtmsg *header = mnl_nlmsg_get_payload(message);

	if (spec->nexthop_count > 1)
		put_multipath(batch, message, spec);
	if (spec->nexthop_count != 1)
		return;
	header->rtm_flags = spec->nexthops[0].onlink ? RTNH_F_ONLINK : 0;
	if (spec->nexthops[0].device[0] != '\0')
		mnl_attr_put_u32(message, RTA_OIF,
		                 batch_link_index(batch, spec->nexthops[0].device));
	put_gateway(message, spec, &spec->nexthops[0]);
}

static void put_metrics(struct nlmsghdr *message, const struct route_spec *spec)
{
	struct nlattr *nest = mnl_attr_nest_start(message, RTA_METRICS);

	for (unsigned metric = 0; metric < ROUTE_METRICS; metric++) {
		if (spec->metrics[metric] != 0)
			mnl_attr_put_u32(message, metric, spec->metrics[metric]);
	}
	if (spec->congestion_control[0] != '\0')
		mnl_attr_put_strz(message, RTAX_CC_ALGO, spec->congestion_control);
	mnl_attr_nest_end(message, nest);
}

static enum verb verb_of(enum request_kind request, const struct provision_route *route)
{
	if (request == REQUEST_JOIN && route->verb != VERB_PREPEND)
		return VERB_APPEND;
	return request == REQUEST_REPLACE ? VERB_REPLACE : route->verb;
}

const char *request_route(struct request_batch *batch, enum request_kind request,
                          const struct provision_route *route, uint32_t tag)
{
	static const uint16_t verb_flags[] = {
		[VERB_ADD] = NLM_F_CREATE | NLM_F_EXCL,
		[VERB_APPEND] = NLM_F_CREATE | NLM_F_APPEND,
		[VERB_PREPEND] = NLM_F_CREATE,
		[VERB_REPLACE] = NLM_F_CREATE | NLM_F_REPLACE,
	};
	const struct route_spec *spec = route->spec;
	enum verb verb = verb_of(request, route);
	struct nlmsghdr *message = request != REQUEST_DELETE
	                                   ? batch_begin(batch, RTM_NEWROUTE, verb_flags[verb], tag)
	                                   : batch_begin(batch, RTM_DELROUTE, 0, tag);
	struct rtmsg *header = mnl_nlmsg_put_extra_header(message, sizeof(*header));

	for (const struct provision_nexthop *nexthop = spec->nexthops;
	     nexthop < spec->nexthops + spec->nexthop_count; nexthop++) {
		if (nexthop->device[0] != '\0' && batch_link_index(batch, nexthop->device) == 0)
			return nexthop->device;
	}
	header->rtm_family = ip_socket_family(spec->family);
	header->rtm_dst_len = route->prefix.length;
	header->rtm_protocol = spec->protocol;
	header->rtm_scope = spec->scope;
	header->rtm_type = spec->type;
	put_address(message, RTA_DST, &route->prefix.address);
	mnl_attr_put_u32(message, RTA_TABLE, spec->table);
	mnl_attr_put_u32(message, RTA_PRIORITY, route->metric);
	put_nexthops(batch, message, spec);
	if (spec->has_source)
		put_address(message, RTA_PREFSRC, &spec->source);
	if (spec->preference != 0)
		mnl_attr_put_u8(message, RTA_PREF, spec->preference);
	if (spec->expires != 0)
		mnl_attr_put_u32(message, RTA_EXPIRES, spec->expires);
	if (request != REQUEST_DELETE && route_has_metrics(spec))
		put_metrics(message, spec);
	batch_commit(batch, message);
	return NULL;
}

/* Clears the flags that report state, such as linkdown, which Linux refuses in a request. */
static void clear_state_flags(struct nlmsghdr *route)
{
	struct rtmsg *header = mnl_nlmsg_get_payload(route);
	const struct nlattr *attributes[RTA_MULTIPATH + 1];
	int left;

	header->rtm_flags &= RTNH_F_ONLINK;
	netlink_attributes(route, sizeof(*header), attributes, MNL_ARRAY_SIZE(attributes));
	if (attributes[RTA_MULTIPATH] == NULL)
		return;
	left = mnl_attr_get_payload_len(attributes[RTA_MULTIPATH]);
	for (struct rtnexthop *nexthop = mnl_attr_get_payload(attributes[RTA_MULTIPATH]);
	     left >= (int)sizeof(*nexthop) && RTNH_OK(nexthop, left);
	     nexthop = RTNH_NEXT(nexthop)) {
		nexthop->rtnh_flags &= RTNH_F_ONLINK;
		left -= RTNH_ALIGN(nexthop->rtnh_len);
	}
}

void request_dumped(struct request_batch *batch, const struct nlmsghdr *dumped, uint16_t flags,
                    uint32_t tag)
{
	struct nlmsghdr *message =
		batch_begin(batch, dumped->nlmsg_type, NLM_F_CREATE | flags, tag);
	size_t size = mnl_nlmsg_get_payload_len(dumped);

	memcpy(mnl_nlmsg_put_extra_header(message, size), mnl_nlmsg_get_payload(dumped), size);
	if (dumped->nlmsg_type == RTM_NEWROUTE)
		clear_state_flags(message);
	batch_commit(batch, message);
}
