#include "fwd/linux/mirror/route_message.h"

#include <linux/rtnetlink.h>
#include <stddef.h>
#include <string.h>

/* FNV-1a. */
static uint64_t mix(uint64_t hash, const void *data, size_t size)
{
	for (size_t i = 0; i < size; i++)
		hash = (hash ^ ((const uint8_t *)data)[i]) * UINT64_C(0x100000001b3);
	return hash;
}

static uint64_t mix_number(uint64_t hash, uint32_t number)
{
	return mix(hash, &number, sizeof(number));
}

static uint64_t mix_attribute(uint64_t hash, const struct nlattr *attribute)
{
	return attribute != NULL ? mix(hash, attribute, mnl_attr_get_len(attribute)) : hash;
}

static const struct rtnexthop *take_path(const uint8_t **paths, size_t *size)
{
	const struct rtnexthop *path = (const struct rtnexthop *)*paths;
	size_t step;

	if (*size < sizeof(*path) || path->rtnh_len < sizeof(*path) || path->rtnh_len > *size)
		return NULL;
	step = RTNH_ALIGN(path->rtnh_len);
	*paths += step;
	*size -= step < *size ? step : *size;
	return path;
}

/* Flags other than onlink tell a path's state, which changes while the route stays the same. */
static uint64_t mix_ipv4_paths(uint64_t hash, const struct nlattr *multipath)
{
	const uint8_t *paths = mnl_attr_get_payload(multipath);
	size_t size = mnl_attr_get_payload_len(multipath);
	const struct rtnexthop *path;

	while ((path = take_path(&paths, &size)) != NULL) {
		hash = mix_number(hash, path->rtnh_flags & RTNH_F_ONLINK);
		hash = mix(hash, &path->rtnh_hops,
		           path->rtnh_len - offsetof(struct rtnexthop, rtnh_hops));
	}
	return hash;
}

/* IPv4 keeps routes side by side that differ in anything at all; IPv6 goes by the path alone. */
static uint64_t ipv4_identity(const struct rtmsg *header, const struct nlattr *const *attributes)
{
	uint64_t hash = mix_number(1, header->rtm_protocol << 8 | header->rtm_scope);

	hash = mix_attribute(hash, attributes[RTA_PREFSRC]);
	hash = mix_attribute(hash, attributes[RTA_METRICS]);
	/* The rest follows a nexthop object as that changes. */
	if (attributes[RTA_NH_ID] != NULL)
		return hash;
	hash = mix_number(hash, header->rtm_type << 8 | (header->rtm_flags & RTNH_F_ONLINK));
	hash = mix_attribute(hash, attributes[RTA_FLOW]);
	return attributes[RTA_MULTIPATH] != NULL ? mix_ipv4_paths(hash, attributes[RTA_MULTIPATH])
	                                         : hash;
}

static enum route_kind kind_of_type(uint8_t type)
{
	switch (type) {
	case RTN_UNICAST:
		return ROUTE_CONNECTED; /* until its path is known */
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
	default:
		return ROUTE_OTHER;
	}
}

static uint16_t mtu_in(const struct nlattr *metrics)
{
	const struct nlattr *attributes[RTAX_MTU + 1];
	uint32_t mtu;

	if (metrics == NULL)
		return 0;
	netlink_attributes_in(mnl_attr_get_payload(metrics), mnl_attr_get_payload_len(metrics),
	                      attributes, MNL_ARRAY_SIZE(attributes));
	mtu = netlink_u32(attributes[RTAX_MTU], 0);
	return mtu < UINT16_MAX ? mtu : UINT16_MAX;
}

/* Linux stops using an expired route some time before it announces the route's end. */
static bool expires(const struct nlattr *cache_info)
{
	const struct rta_cacheinfo *info = netlink_payload(cache_info, sizeof(*info));

	return info != NULL && info->rta_expires != 0;
}

static void read_common(struct route_message *decoder, const struct rtmsg *header)
{
	const struct nlattr *const *attributes = decoder->attributes;
	const struct nlattr *multipath = attributes[RTA_MULTIPATH];
	bool is_ipv4 = header->rtm_family == AF_INET;
	struct route *route = &decoder->common;

	decoder->uses_nexthop_object = attributes[RTA_NH_ID] != NULL;
	route->identity = is_ipv4 ? ipv4_identity(header, attributes) : 1;
	route->metric = netlink_u32(attributes[RTA_PRIORITY], 0);
	if (header->rtm_tos != 0 || header->rtm_src_len != 0)
		route->selector =
			1 | mix_attribute(mix_number(1, header->rtm_tos << 8 | header->rtm_src_len),
		                          attributes[RTA_SRC]) >>
				    32;
	route->mtu = mtu_in(attributes[RTA_METRICS]);
	route->kind = kind_of_type(header->rtm_type);
	route->may_have_siblings =
		!is_ipv4 && !decoder->uses_nexthop_object && header->rtm_protocol != RTPROT_RA;
	if (route->selector != 0 || decoder->uses_nexthop_object ||
	    (is_ipv4 && multipath != NULL) ||
	    (route->kind != ROUTE_LOCAL && expires(attributes[RTA_CACHEINFO])))
		route->kind = ROUTE_OTHER;
	if (!is_ipv4 && multipath != NULL && !decoder->uses_nexthop_object) {
		decoder->paths = mnl_attr_get_payload(multipath);
		decoder->paths_size = mnl_attr_get_payload_len(multipath);
	}
}

bool route_message_open(struct route_message *decoder, const struct nlmsghdr *message,
                        const int *ifindexes, unsigned port_count)
{
	const struct rtmsg *header = netlink_header(message, sizeof(*header));
	struct ip_address destination = {0};
	const void *bytes;
	uint32_t table;

	if (header == NULL || (header->rtm_family != AF_INET && header->rtm_family != AF_INET6) ||
	    header->rtm_flags & RTM_F_CLONED)
		return false;
	*decoder = (struct route_message){.ifindexes = ifindexes, .port_count = port_count};
	netlink_attributes(message, sizeof(*header), decoder->attributes,
	                   MNL_ARRAY_SIZE(decoder->attributes));
	destination.family = header->rtm_family == AF_INET ? IPV4 : IPV6;
	table = netlink_u32(decoder->attributes[RTA_TABLE], header->rtm_table);
	if ((table != RT_TABLE_MAIN && table != RT_TABLE_LOCAL) ||
	    header->rtm_dst_len > ip_bits(destination.family))
		return false;
	bytes = netlink_payload(decoder->attributes[RTA_DST], ip_bits(destination.family) / 8);
	if (bytes != NULL)
		destination = ip_address_of(destination.family, bytes);
	decoder->prefix = ip_prefix_of(&destination, header->rtm_dst_len);
	decoder->common.in_local_table = table == RT_TABLE_LOCAL;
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

static void read_path(const struct route_message *decoder, int ifindex,
                      const struct nlattr *const *attributes, struct route *route)
{
	bool has_gateway =
		read_gateway(decoder->prefix.address.family, attributes, &route->gateway);
	bool is_unread =
		attributes[RTA_ENCAP] != NULL ||
		(!has_gateway && (attributes[RTA_GATEWAY] != NULL || attributes[RTA_VIA] != NULL));

	route->identity =
		mix(mix_number(route->identity, ifindex), &route->gateway, sizeof(route->gateway));
	route->identity = mix_attribute(route->identity, attributes[RTA_ENCAP]);
	route->may_have_siblings &= has_gateway;
	if (route->kind != ROUTE_CONNECTED)
		return;
	while (route->port < decoder->port_count && decoder->ifindexes[route->port] != ifindex)
		route->port++;
	if (route->port == decoder->port_count || is_unread || route->in_local_table)
		route->kind = ROUTE_OTHER;
	else if (has_gateway)
		route->kind = ROUTE_GATEWAY;
}

bool route_message_next(struct route_message *decoder, struct route *route)
{
	const struct nlattr *attributes[RTA_ENCAP + 1];
	const struct rtnexthop *path;

	if (decoder->finished)
		return false;
	*route = decoder->common;
	decoder->finished = decoder->paths == NULL;
	if (decoder->uses_nexthop_object) {
		route->identity = mix_attribute(route->identity, decoder->attributes[RTA_NH_ID]);
		return true;
	}
	if (decoder->paths == NULL) {
		read_path(decoder, netlink_u32(decoder->attributes[RTA_OIF], 0),
		          decoder->attributes, route);
		return true;
	}
	path = take_path(&decoder->paths, &decoder->paths_size);
	if (path == NULL)
		return false;
	netlink_attributes_in(path + 1, path->rtnh_len - sizeof(*path), attributes,
	                      MNL_ARRAY_SIZE(attributes));
	read_path(decoder, path->rtnh_ifindex, attributes, route);
	return true;
}
