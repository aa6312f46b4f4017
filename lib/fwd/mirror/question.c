#include "fwd/mirror/question.h"

#include <arpa/inet.h>
#include <linux/rtnetlink.h>
#include <stdio.h>

struct question question_for(const struct ip_address *destination)
{
	struct question question = {
		.key = {.family = destination->family,
	                .fields = {
				[ROUTE_PROTOCOL] = IPPROTO_UDP, [ROUTE_IIF] = LOOPBACK_IFINDEX}}};

	route_key_set_address(&question.key, ROUTE_DESTINATION, destination->bytes);
	return question;
}

static bool has_source(const struct route_key *key)
{
	return key->fields[ROUTE_SOURCE] != 0;
}

static uint8_t tos_of(const struct route_key *key)
{
	return key->fields[ROUTE_FIRST_WORD] >> route_tos_shift(key->family);
}

void question_begin(struct netlink *netlink, const struct question *question, unsigned flags)
{
	struct rtmsg *request = netlink_begin(netlink, RTM_GETROUTE, 0, sizeof(*request));
	struct nlmsghdr *message = netlink_message(netlink);
	const struct route_key *key = &question->key;
	const unsigned bits = ip_bits(key->family);

	request->rtm_family = ip_socket_family(key->family);
	request->rtm_dst_len = bits;
	request->rtm_tos = tos_of(key);
	request->rtm_flags = flags | (key->family == IPV4 ? RTM_F_LOOKUP_TABLE : 0);
	mnl_attr_put(message, RTA_DST, bits / 8, route_key_address(key, ROUTE_DESTINATION).bytes);
	if (has_source(key)) {
		request->rtm_src_len = bits;
		mnl_attr_put(message, RTA_SRC, bits / 8,
		             route_key_address(key, ROUTE_SOURCE).bytes);
	}
	if (key->fields[ROUTE_IIF] != LOOPBACK_IFINDEX)
		mnl_attr_put_u32(message, RTA_IIF, key->fields[ROUTE_IIF]);
	else if (key->fields[ROUTE_VRF] != 0)
		mnl_attr_put_u32(message, RTA_OIF, key->fields[ROUTE_VRF]);
	mnl_attr_put_u32(message, RTA_UID, 0);
	mnl_attr_put_u32(message, RTA_MARK, key->fields[ROUTE_MARK]);
	mnl_attr_put_u8(message, RTA_IP_PROTO, key->fields[ROUTE_PROTOCOL]);
	mnl_attr_put_u16(message, RTA_SPORT, htons(key->fields[ROUTE_PORTS] >> 16));
	mnl_attr_put_u16(message, RTA_DPORT, htons(key->fields[ROUTE_PORTS]));
}

void question_describe(const struct question *question, const struct interface_table *interfaces,
                       char *text, size_t size)
{
	const struct route_key *key = &question->key;
	const struct ip_address source = route_key_address(key, ROUTE_SOURCE);
	const struct interface_view *in = interface_find(interfaces, (int)key->fields[ROUTE_IIF]),
				    *vrf = interface_find(interfaces, (int)key->fields[ROUTE_VRF]);
	const struct interface_view *named = in ?: vrf;

	snprintf(text, size, "from %s%s%s mark %#x tos %#x ipproto %u sport %u dport %u",
	         ip_address_text(&source).text,
	         in != NULL    ? " iif "
	         : vrf != NULL ? " vrf "
	                       : "",
	         named != NULL ? named->link.name : "", key->fields[ROUTE_MARK], tos_of(key),
	         key->fields[ROUTE_PROTOCOL], key->fields[ROUTE_PORTS] >> 16,
	         key->fields[ROUTE_PORTS] & UINT16_MAX);
}
