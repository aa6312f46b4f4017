#include "fwd/mirror/route/route_message.h"

#include <linux/rtnetlink.h>
#include <stddef.h>
#include <string.h>

#include "fwd/base/hash.h"

static uint64_t hash_attribute(uint64_t hash, const struct nlattr *attribute)
{
	return attribute != NULL ? hash_bytes(hash, attribute, mnl_attr_get_len(attribute)) : hash;
}

static const struct rtnexthop *take_nexthop(const uint8_t **nexthops, size_t *size)
{
	const struct rtnexthop *nexthop = (const struct rtnexthop *)*nexthops;
	size_t step;

	if (*size < sizeof(*nexthop) || nexthop->rtnh_len < sizeof(*nexthop) ||
	    nexthop->rtnh_len > *size)
		return NULL;
	step = RTNH_ALIGN(nexthop->rtnh_len);
	*nexthops += step;
	*size -= step < *size ? step : *size;
	return nexthop;
}

/* Flags other than onlink tell a nexthop's state, which changes while the route stays the same. */
static uint64_t hash_ipv4_nexthops(uint64_t hash, const struct nlattr *multipath)
{
	const uint8_t *nexthops = mnl_attr_get_payload(multipath);
	size_t size = mnl_attr_get_payload_len(multipath);
	const struct rtnexthop *nexthop;

	while ((nexthop = take_nexthop(&nexthops, &size)) != NULL) {
		hash = hash_number(hash, nexthop->rtnh_flags & RTNH_F_ONLINK);
		hash = hash_bytes(hash, &nexthop->rtnh_hops,
		                  nexthop->rtnh_len - offsetof(struct rtnexthop, rtnh_hops));
	}
	return hash;
}

/* IPv4 keeps routes side by side that differ in anything at all; IPv6 goes by the nexthop alone. */
static uint64_t ipv4_identity(const struct rtmsg *header, const struct nlattr *const *attributes)
{
	uint64_t hash = hash_number(HASH_START, header->rtm_protocol << 8 | header->rtm_scope);

	hash = hash_attribute(hash, attributes[RTA_PREFSRC]);
	hash = hash_attribute(hash, attributes[RTA_METRICS]);
	/* Leaves out the rest, which changes with the nexthop object while the route stays. */
	if (attributes[RTA_NH_ID] != NULL)
		return hash;
	hash = hash_number(hash, header->rtm_type << 8 | (header->rtm_flags & RTNH_F_ONLINK));
	hash = hash_attribute(hash, attributes[RTA_FLOW]);
	return attributes[RTA_MULTIPATH] != NULL
	               ? hash_ipv4_nexthops(hash, attributes[RTA_MULTIPATH])
	               : hash;
}

static enum route_kind kind_of_type(uint8_t type)
{
	switch (type) {
	case RTN_UNICAST:
		return ROUTE_UNICAST;
	case RTN_LOCAL:
	case RTN_ANYCAST:
		return ROUTE_LOCAL;
	case RTN_BROADCAST:
		return ROUTE_BROADCAST;
	case RTN_BLACKHOLE:
		return ROUTE_BLACKHOLE;
	case RTN_UNREACHABLE:
	case RTN_PROHIBIT:
		return ROUTE_REJECT;
	case RTN_THROW:
		return ROUTE_THROW;
	default:
		return ROUTE_OTHER;
	}
}

static uint16_t metric_of(const struct nlattr *attribute)
{
	uint32_t value = netlink_u32(attribute, 0);

	return value < UINT16_MAX ? value : UINT16_MAX;
}

static struct route_metrics metrics_in(const struct nlattr *metrics)
{
	const struct nlattr *attributes[RTAX_ADVMSS + 1];

	netlink_nested(metrics, attributes, MNL_ARRAY_SIZE(attributes));
	return (struct route_metrics){.mtu = metric_of(attributes[RTAX_MTU]),
	                              .advmss = metric_of(attributes[RTAX_ADVMSS])};
}

/* Such a route is left to Linux, which stops using it some time before it announces its end. */
static bool expires(const struct nlattr *cache_info)
{
	const struct rta_cacheinfo *info = netlink_payload(cache_info, sizeof(*info));

	return info != NULL && info->rta_expires != 0;
}

static uint32_t selector_of(const struct rtmsg *header, const struct nlattr *const *attributes)
{
	uint64_t hash = hash_number(HASH_START, header->rtm_tos << 8 | header->rtm_src_len);

	if (header->rtm_tos == 0 && header->rtm_src_len == 0)
		return 0;
	return 1 | hash_attribute(hash, attributes[RTA_SRC]) >> 32;
}

static void read_common(struct route_message *decoder, const struct rtmsg *header)
{
	const struct nlattr *const *attributes = decoder->attributes;
	uint32_t nexthop_id = netlink_u32(attributes[RTA_NH_ID], 0);
	const struct nlattr *multipath = nexthop_id == 0 ? attributes[RTA_MULTIPATH] : NULL;
	bool is_ipv4 = header->rtm_family == AF_INET;
	struct rib_route *route = &decoder->common;

	decoder->source =
		is_ipv4 ? netlink_payload(attributes[RTA_PREFSRC], sizeof(uint32_t)) : NULL;
	*route = (struct rib_route){
		.has_source = decoder->source != NULL,
		.outlives_link_down = is_ipv4 && header->rtm_scope == RT_SCOPE_HOST,
		.identity = is_ipv4 ? ipv4_identity(header, attributes) : HASH_START,
		.metric = netlink_u32(attributes[RTA_PRIORITY], 0),
		.selector = selector_of(header, attributes),
		.in_local_table = decoder->table == RT_TABLE_LOCAL,
		.kind = kind_of_type(header->rtm_type),
		.may_have_siblings =
			!is_ipv4 && nexthop_id == 0 && header->rtm_protocol != RTPROT_RA,
	};
	decoder->group = (struct rib_group_spec){
		.nexthop_id = nexthop_id,
		.metrics = metrics_in(attributes[RTA_METRICS]),
		.family = decoder->prefix.address.family,
		.shown_as_blackhole = nexthop_id != 0 && route->kind == ROUTE_BLACKHOLE,
		.nexthops = decoder->list.nexthops,
	};
	if (decoder->group.shown_as_blackhole)
		route->kind = ROUTE_UNICAST;
	if (route->selector != 0 || (route->kind == ROUTE_UNICAST && route->in_local_table) ||
	    (route->kind != ROUTE_LOCAL && expires(attributes[RTA_CACHEINFO])))
		route->kind = ROUTE_OTHER;
	decoder->nexthops = multipath != NULL ? mnl_attr_get_payload(multipath) : NULL;
	decoder->nexthops_size = multipath != NULL ? mnl_attr_get_payload_len(multipath) : 0;
	decoder->finished = false;
}

bool route_message_open(struct route_message *decoder, const struct nlmsghdr *message)
{
	const struct rtmsg *header = netlink_header(message, sizeof(*header));
	struct ip_address destination = {0};
	const void *bytes;

	if (header == NULL || (header->rtm_family != AF_INET && header->rtm_family != AF_INET6) ||
	    header->rtm_flags & RTM_F_CLONED)
		return false;
	destination.family = header->rtm_family == AF_INET ? IPV4 : IPV6;
	if (header->rtm_dst_len > ip_bits(destination.family))
		return false;
	netlink_attributes(message, sizeof(*header), decoder->attributes,
	                   MNL_ARRAY_SIZE(decoder->attributes));
	bytes = netlink_payload(decoder->attributes[RTA_DST], ip_bits(destination.family) / 8);
	if (bytes != NULL)
		destination = ip_address_of(destination.family, bytes);
	decoder->prefix = ip_prefix_of(&destination, header->rtm_dst_len);
	decoder->table = netlink_u32(decoder->attributes[RTA_TABLE], header->rtm_table);
	read_common(decoder, header);
	return true;
}

static bool read_gateway(enum ip_family family, const struct nlattr *const *attributes,
                         struct ip_address *gateway)
{
	const void *bytes = netlink_payload(attributes[RTA_GATEWAY], ip_bits(family) / 8);
	const struct rtvia *via =
		netlink_payload(attributes[RTA_VIA], sizeof(*via) + IP_ADDRESS_BYTES);

	if (bytes != NULL)
		*gateway = ip_address_of(family, bytes);
	else if (via != NULL && via->rtvia_family == AF_INET6)
		*gateway = ip_address_of(IPV6, via->rtvia_addr);
	else
		return false;
	return true;
}

static void read_nexthop(struct route_message *decoder, struct nexthop nexthop,
                         const struct nlattr *const *attributes, struct rib_route *route)
{
	nexthop.has_gateway =
		read_gateway(decoder->prefix.address.family, attributes, &nexthop.gateway);
	nexthop.opaque = attributes[RTA_ENCAP] != NULL ||
	                 (!nexthop.has_gateway &&
	                  (attributes[RTA_GATEWAY] != NULL || attributes[RTA_VIA] != NULL));
	route->ifindex = decoder->list.count == 0 ? nexthop.ifindex : SEVERAL_INTERFACES;
	nexthop_list_add(&decoder->list, &nexthop);
	route->identity = hash_number(route->identity, nexthop.ifindex);
	route->identity = hash_bytes(route->identity, &nexthop.gateway, sizeof(nexthop.gateway));
	route->identity = hash_attribute(route->identity, attributes[RTA_ENCAP]);
	route->may_have_siblings &= nexthop.has_gateway;
}

static bool read_next_of_several(struct route_message *decoder, struct rib_route *route)
{
	const struct rtnexthop *next = take_nexthop(&decoder->nexthops, &decoder->nexthops_size);
	const struct nlattr *attributes[RTA_ENCAP + 1];

	if (next == NULL)
		return false;
	netlink_attributes_in(next + 1, next->rtnh_len - sizeof(*next), attributes,
	                      MNL_ARRAY_SIZE(attributes));
	read_nexthop(decoder,
	             (struct nexthop){.ifindex = next->rtnh_ifindex,
	                              .weight = 1 + next->rtnh_hops,
	                              .flagged_dead = decoder->group.family == IPV4 &&
	                                              next->rtnh_flags & RTNH_F_DEAD},
	             attributes, route);
	return true;
}

bool route_message_next(struct route_message *decoder, struct rib_route *route)
{
	const struct nlattr *const *attributes = decoder->attributes;
	bool gives_siblings = decoder->group.family == IPV6 && decoder->nexthops != NULL;

	if (decoder->finished)
		return false;
	*route = decoder->common;
	decoder->finished = !gives_siblings;
	decoder->list.count = 0;
	if (decoder->group.nexthop_id != 0) {
		route->identity = hash_number(route->identity, decoder->group.nexthop_id);
		return true;
	}
	if (decoder->nexthops == NULL)
		read_nexthop(decoder,
		             (struct nexthop){.ifindex = netlink_u32(attributes[RTA_OIF], 0),
		                              .weight = 1},
		             attributes, route);
	else
		while (read_next_of_several(decoder, route) && !gives_siblings)
			continue;
	decoder->group.nexthop_count = decoder->list.count;
	return decoder->list.count > 0;
}
