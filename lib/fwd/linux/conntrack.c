#include "fwd/linux/conntrack.h"

#include <linux/netfilter/nf_conntrack_common.h>
#include <linux/netfilter/nf_conntrack_tcp.h>
#include <linux/netfilter/nfnetlink.h>
#include <linux/netfilter/nfnetlink_conntrack.h>

enum {
	MESSAGE_NEW = NFNL_SUBSYS_CTNETLINK << 8 | IPCTNL_MSG_CT_NEW,
	MESSAGE_GET = NFNL_SUBSYS_CTNETLINK << 8 | IPCTNL_MSG_CT_GET,
	MESSAGE_DELETE = NFNL_SUBSYS_CTNETLINK << 8 | IPCTNL_MSG_CT_DELETE,

	/* In an entry it marks the loser of a race, which shares another's original tuple. */
	STATUS_NAT_CLASH = IPS_UNTRACKED,
};

static const struct tuple_attributes {
	uint16_t source, destination, echo_type, echo_code, echo_id;
} tuple_attributes[IP_FAMILIES] = {
	{CTA_IP_V4_SRC, CTA_IP_V4_DST, CTA_PROTO_ICMP_TYPE, CTA_PROTO_ICMP_CODE, CTA_PROTO_ICMP_ID},
	{CTA_IP_V6_SRC, CTA_IP_V6_DST, CTA_PROTO_ICMPV6_TYPE, CTA_PROTO_ICMPV6_CODE,
         CTA_PROTO_ICMPV6_ID},
};

/* A big-endian number of one or two bytes, or -1. */
static int read_small(const struct nlattr *attribute, size_t size)
{
	const uint8_t *bytes = netlink_payload(attribute, size);

	if (bytes == NULL)
		return -1;
	return size == 1 ? bytes[0] : bytes[0] << 8 | bytes[1];
}

static bool read_ports(const struct nlattr *nest, enum flow_direction direction,
                       struct flow_tuple *tuple)
{
	const enum ip_family family = tuple->source.family;
	const struct tuple_attributes *names = &tuple_attributes[family];
	const struct nlattr *parts[CTA_PROTO_ICMPV6_CODE + 1];
	int protocol, first = -1, second = -1;

	netlink_nested(nest, parts, MNL_ARRAY_SIZE(parts));
	protocol = read_small(parts[CTA_PROTO_NUM], 1);
	if (protocol == IPPROTO_TCP || protocol == IPPROTO_UDP) {
		first = read_small(parts[CTA_PROTO_SRC_PORT], 2);
		second = read_small(parts[CTA_PROTO_DST_PORT], 2);
	} else if (protocol == icmp_protocol_of(family) &&
	           read_small(parts[names->echo_type], 1) == echo_kind(family, direction) >> 8 &&
	           read_small(parts[names->echo_code], 1) == 0) {
		first = echo_kind(family, direction);
		second = read_small(parts[names->echo_id], 2);
	}
	tuple->protocol = protocol;
	tuple->source_port = first;
	tuple->destination_port = second;
	return first >= 0 && second >= 0;
}

static bool read_tuple(const struct nlattr *nest, enum ip_family family,
                       enum flow_direction direction, struct flow_tuple *tuple)
{
	const struct nlattr *parts[CTA_TUPLE_ZONE + 1], *ip[CTA_IP_V6_DST + 1];
	const void *source, *destination;

	netlink_nested(nest, parts, MNL_ARRAY_SIZE(parts));
	netlink_nested(parts[CTA_TUPLE_IP], ip, MNL_ARRAY_SIZE(ip));
	source = netlink_payload(ip[tuple_attributes[family].source], ip_bits(family) / 8);
	destination =
		netlink_payload(ip[tuple_attributes[family].destination], ip_bits(family) / 8);
	if (source == NULL || destination == NULL || parts[CTA_TUPLE_ZONE] != NULL)
		return false;
	tuple->source = ip_address_of(family, source);
	tuple->destination = ip_address_of(family, destination);
	return read_ports(parts[CTA_TUPLE_PROTO], direction, tuple);
}

static bool is_liberal(const struct nlattr *attribute)
{
	const struct nf_ct_tcp_flags *flags = netlink_payload(attribute, sizeof(*flags));

	return flags != NULL && flags->flags & IP_CT_TCP_FLAG_BE_LIBERAL;
}

static void read_tcp(const struct nlattr *nest, struct conntrack_entry *entry)
{
	const struct nlattr *protocols[CTA_PROTOINFO_TCP + 1],
		*tcp[CTA_PROTOINFO_TCP_FLAGS_REPLY + 1];
	int state;

	netlink_nested(nest, protocols, MNL_ARRAY_SIZE(protocols));
	netlink_nested(protocols[CTA_PROTOINFO_TCP], tcp, MNL_ARRAY_SIZE(tcp));
	state = read_small(tcp[CTA_PROTOINFO_TCP_STATE], 1);
	entry->tcp_state = state >= 0 ? state : TCP_CONNTRACK_NONE;
	entry->is_liberal = is_liberal(tcp[CTA_PROTOINFO_TCP_FLAGS_ORIGINAL]) &&
	                    is_liberal(tcp[CTA_PROTOINFO_TCP_FLAGS_REPLY]);
}

bool conntrack_read(const struct nlmsghdr *message, struct conntrack_entry *entry)
{
	const struct nfgenmsg *header = netlink_header(message, sizeof(*header));
	const struct nlattr *parts[CTA_SYNPROXY + 1];
	struct flow_tuple *tuples = entry->tuples;
	enum ip_family family;

	if (header == NULL ||
	    (message->nlmsg_type != MESSAGE_NEW && message->nlmsg_type != MESSAGE_DELETE) ||
	    (header->nfgen_family != AF_INET && header->nfgen_family != AF_INET6))
		return false;
	family = header->nfgen_family == AF_INET ? IPV4 : IPV6;
	netlink_attributes(message, sizeof(*header), parts, MNL_ARRAY_SIZE(parts));
	*entry = (struct conntrack_entry){
		.id = netlink_u32(parts[CTA_ID], 0),
		.status = ntohl(netlink_u32(parts[CTA_STATUS], 0)),
		.mark = ntohl(netlink_u32(parts[CTA_MARK], 0)),
		.timeout = ntohl(netlink_u32(parts[CTA_TIMEOUT], 0)),
		.sender = message->nlmsg_pid,
		.has_timeout = parts[CTA_TIMEOUT] != NULL,
		.is_new = message->nlmsg_flags & NLM_F_CREATE,
		.is_destroyed = message->nlmsg_type == MESSAGE_DELETE,
	};
	entry->is_helped = parts[CTA_HELP] != NULL || parts[CTA_SYNPROXY] != NULL ||
	                   entry->status & (IPS_SEQ_ADJUST | IPS_HELPER);
	if (parts[CTA_ZONE] != NULL || entry->status & STATUS_NAT_CLASH ||
	    !read_tuple(parts[CTA_TUPLE_ORIG], family, FLOW_ORIGINAL, &tuples[FLOW_ORIGINAL]) ||
	    !read_tuple(parts[CTA_TUPLE_REPLY], family, FLOW_REPLY, &tuples[FLOW_REPLY]))
		return false;
	if (tuples[FLOW_ORIGINAL].protocol == IPPROTO_TCP)
		read_tcp(parts[CTA_PROTOINFO], entry);
	return tuples[FLOW_ORIGINAL].protocol == tuples[FLOW_REPLY].protocol &&
	       !flow_tuple_equal(&tuples[FLOW_ORIGINAL], &tuples[FLOW_REPLY]);
}

static void put_tuple(struct nlmsghdr *message, const struct flow_tuple *tuple)
{
	const enum ip_family family = tuple->source.family;
	const struct tuple_attributes *names = &tuple_attributes[family];
	struct nlattr *whole = mnl_attr_nest_start(message, CTA_TUPLE_ORIG);
	struct nlattr *part = mnl_attr_nest_start(message, CTA_TUPLE_IP);

	mnl_attr_put(message, names->source, ip_bits(family) / 8, tuple->source.bytes);
	mnl_attr_put(message, names->destination, ip_bits(family) / 8, tuple->destination.bytes);
	mnl_attr_nest_end(message, part);
	part = mnl_attr_nest_start(message, CTA_TUPLE_PROTO);
	mnl_attr_put_u8(message, CTA_PROTO_NUM, tuple->protocol);
	if (flow_tuple_is_echo(tuple)) {
		mnl_attr_put_u8(message, names->echo_type, tuple->source_port >> 8);
		mnl_attr_put_u8(message, names->echo_code, tuple->source_port);
		mnl_attr_put_u16(message, names->echo_id, htons(tuple->destination_port));
	} else {
		mnl_attr_put_u16(message, CTA_PROTO_SRC_PORT, htons(tuple->source_port));
		mnl_attr_put_u16(message, CTA_PROTO_DST_PORT, htons(tuple->destination_port));
	}
	mnl_attr_nest_end(message, part);
	mnl_attr_nest_end(message, whole);
}

static void put_tcp_flags(struct nlmsghdr *message, const struct conntrack_request *request)
{
	const uint8_t liberal = request->sets_liberal ? IP_CT_TCP_FLAG_BE_LIBERAL : 0;
	struct nlattr *protocols = mnl_attr_nest_start(message, CTA_PROTOINFO);
	struct nlattr *tcp = mnl_attr_nest_start(message, CTA_PROTOINFO_TCP);

	for (int direction = 0; direction < FLOW_DIRECTIONS; direction++) {
		struct nf_ct_tcp_flags flags = {.flags = liberal, .mask = liberal};

		if (request->forgets_acks >> direction & 1)
			flags.mask |= IP_CT_TCP_FLAG_MAXACK_SET;
		mnl_attr_put(message, CTA_PROTOINFO_TCP_FLAGS_ORIGINAL + direction, sizeof(flags),
		             &flags);
	}
	mnl_attr_nest_end(message, tcp);
	mnl_attr_nest_end(message, protocols);
}

struct nlmsghdr *conntrack_put_request(void *buffer, const struct flow_tuple *tuple,
                                       const struct conntrack_request *request)
{
	struct nlmsghdr *message = mnl_nlmsg_put_header(memset(buffer, 0, CONNTRACK_REQUEST_BYTES));
	struct nfgenmsg *header = mnl_nlmsg_put_extra_header(message, sizeof(*header));

	message->nlmsg_type = request->is_question ? MESSAGE_GET : MESSAGE_NEW;
	message->nlmsg_flags = NLM_F_REQUEST;
	header->nfgen_family = ip_socket_family(tuple->source.family);
	put_tuple(message, tuple);
	if (request->sets_timeout)
		mnl_attr_put_u32(message, CTA_TIMEOUT, htonl(request->timeout));
	if (request->status != 0)
		mnl_attr_put_u32(message, CTA_STATUS, htonl(request->status));
	if (request->sets_liberal || request->forgets_acks != 0)
		put_tcp_flags(message, request);
	return message;
}

int conntrack_begin_dump(struct netlink *netlink, enum ip_family family)
{
	struct nfgenmsg *header = netlink_begin(netlink, MESSAGE_GET, NLM_F_DUMP, sizeof(*header));

	header->nfgen_family = ip_socket_family(family);
	return netlink_send(netlink);
}
