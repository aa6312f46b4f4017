#include "fwd/linux/route_query.h"

#include <arpa/inet.h>
#include <linux/rtnetlink.h>

#include "fwd/base/hash.h"

void route_query_begin(struct netlink *netlink, const struct route_key *key, unsigned flags)
{
	struct rtmsg *request = netlink_begin(netlink, RTM_GETROUTE, 0, sizeof(*request));
	struct nlmsghdr *message = netlink_message(netlink);
	const uint32_t oif = key->fields[ROUTE_OIF] ?: key->fields[ROUTE_VRF];
	const unsigned bits = ip_bits(key->family);

	request->rtm_family = ip_socket_family(key->family);
	request->rtm_dst_len = bits;
	request->rtm_tos = route_query_tos(key);
	request->rtm_flags = flags | (key->family == IPV4 ? RTM_F_LOOKUP_TABLE : 0);
	mnl_attr_put(message, RTA_DST, bits / 8, route_key_address(key, ROUTE_DESTINATION).bytes);
	if (key->fields[ROUTE_SOURCE] != 0) {
		request->rtm_src_len = bits;
		mnl_attr_put(message, RTA_SRC, bits / 8,
		             route_key_address(key, ROUTE_SOURCE).bytes);
	}
	if (key->fields[ROUTE_IIF] != LOOPBACK_IFINDEX)
		mnl_attr_put_u32(message, RTA_IIF, key->fields[ROUTE_IIF]);
	else if (oif != 0)
		mnl_attr_put_u32(message, RTA_OIF, oif);
	mnl_attr_put_u32(message, RTA_UID, 0);
	mnl_attr_put_u32(message, RTA_MARK, key->fields[ROUTE_MARK]);
	if (key->fields[ROUTE_PROTOCOL] != 0)
		mnl_attr_put_u8(message, RTA_IP_PROTO, key->fields[ROUTE_PROTOCOL]);
	mnl_attr_put_u16(message, RTA_SPORT, htons(key->fields[ROUTE_PORTS] >> 16));
	mnl_attr_put_u16(message, RTA_DPORT, htons(key->fields[ROUTE_PORTS]));
}

static void read_first_hop(const struct nlmsghdr *message, void *context)
{
	const struct nlattr *attributes[RTA_ENCAP + 1];
	struct first_hop *hop = context;
	const enum ip_family family = hop->address.family;
	const struct rtvia *via;
	const void *gateway;

	netlink_attributes(message, sizeof(struct rtmsg), attributes, MNL_ARRAY_SIZE(attributes));
	gateway = netlink_payload(attributes[RTA_GATEWAY], ip_bits(family) / 8);
	via = netlink_payload(attributes[RTA_VIA], sizeof(*via) + IP_ADDRESS_BYTES);
	hop->ifindex = netlink_u32(attributes[RTA_OIF], 0);
	if (gateway != NULL)
		hop->address = ip_address_of(family, gateway);
	else if (via != NULL)
		hop->address = ip_address_of(IPV6, via->rtvia_addr);
	if (attributes[RTA_ENCAP] != NULL)
		hop->encapsulation =
			hash_bytes(HASH_START, mnl_attr_get_payload(attributes[RTA_ENCAP]),
		                   mnl_attr_get_payload_len(attributes[RTA_ENCAP]));
}

int route_query_first_hop(struct netlink *netlink, const struct route_key *key,
                          struct first_hop *hop)
{
	*hop = (struct first_hop){.address = route_key_address(key, ROUTE_DESTINATION)};
	route_query_begin(netlink, key, 0);
	return netlink_call(netlink, read_first_hop, hop);
}
