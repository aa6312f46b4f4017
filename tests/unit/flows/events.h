/* Writes conntrack's events as Linux does. */
#pragma once

#include <linux/netfilter/nf_conntrack_common.h>
#include <linux/netfilter/nf_conntrack_tcp.h>
#include <linux/netfilter/nfnetlink.h>
#include <linux/netfilter/nfnetlink_conntrack.h>

#include "fwd/linux/conntrack.h"

static inline void put_event_tuple(struct nlmsghdr *message, uint16_t type,
                                   const struct flow_tuple *tuple)
{
	const bool is_ipv4 = tuple->source.family == IPV4;
	struct nlattr *whole = mnl_attr_nest_start(message, type);
	struct nlattr *part = mnl_attr_nest_start(message, CTA_TUPLE_IP);

	mnl_attr_put(message, is_ipv4 ? CTA_IP_V4_SRC : CTA_IP_V6_SRC, is_ipv4 ? 4 : 16,
	             tuple->source.bytes);
	mnl_attr_put(message, is_ipv4 ? CTA_IP_V4_DST : CTA_IP_V6_DST, is_ipv4 ? 4 : 16,
	             tuple->destination.bytes);
	mnl_attr_nest_end(message, part);
	part = mnl_attr_nest_start(message, CTA_TUPLE_PROTO);
	mnl_attr_put_u8(message, CTA_PROTO_NUM, tuple->protocol);
	if (flow_tuple_is_echo(tuple)) {
		mnl_attr_put_u16(message, is_ipv4 ? CTA_PROTO_ICMP_ID : CTA_PROTO_ICMPV6_ID,
		                 htons(tuple->destination_port));
		mnl_attr_put_u8(message, is_ipv4 ? CTA_PROTO_ICMP_TYPE : CTA_PROTO_ICMPV6_TYPE,
		                tuple->source_port >> 8);
		mnl_attr_put_u8(message, is_ipv4 ? CTA_PROTO_ICMP_CODE : CTA_PROTO_ICMPV6_CODE,
		                tuple->source_port);
	} else {
		mnl_attr_put_u16(message, CTA_PROTO_SRC_PORT, htons(tuple->source_port));
		mnl_attr_put_u16(message, CTA_PROTO_DST_PORT, htons(tuple->destination_port));
	}
	mnl_attr_nest_end(message, part);
	mnl_attr_nest_end(message, whole);
}

static inline void put_event_tcp(struct nlmsghdr *message, const struct conntrack_entry *entry)
{
	const struct nf_ct_tcp_flags flags = {entry->is_liberal ? IP_CT_TCP_FLAG_BE_LIBERAL : 0};
	struct nlattr *protocols = mnl_attr_nest_start(message, CTA_PROTOINFO);
	struct nlattr *tcp = mnl_attr_nest_start(message, CTA_PROTOINFO_TCP);

	mnl_attr_put_u8(message, CTA_PROTOINFO_TCP_STATE, entry->tcp_state);
	mnl_attr_put(message, CTA_PROTOINFO_TCP_FLAGS_ORIGINAL, sizeof(flags), &flags);
	mnl_attr_put(message, CTA_PROTOINFO_TCP_FLAGS_REPLY, sizeof(flags), &flags);
	mnl_attr_nest_end(message, tcp);
	mnl_attr_nest_end(message, protocols);
}

/* The message lasts until the next call, and has room for more attributes. */
static inline struct nlmsghdr *event_of(const struct conntrack_entry *entry)
{
	static _Alignas(8) char buffer[512];
	struct nlmsghdr *message = mnl_nlmsg_put_header(buffer);
	struct nfgenmsg *header = mnl_nlmsg_put_extra_header(message, sizeof(*header));

	message->nlmsg_type = NFNL_SUBSYS_CTNETLINK << 8 |
	                      (entry->is_destroyed ? IPCTNL_MSG_CT_DELETE : IPCTNL_MSG_CT_NEW);
	message->nlmsg_flags = entry->is_new ? NLM_F_CREATE | NLM_F_EXCL : 0;
	message->nlmsg_pid = entry->sender;
	header->nfgen_family = ip_socket_family(entry->tuples[FLOW_ORIGINAL].source.family);
	put_event_tuple(message, CTA_TUPLE_ORIG, &entry->tuples[FLOW_ORIGINAL]);
	put_event_tuple(message, CTA_TUPLE_REPLY, &entry->tuples[FLOW_REPLY]);
	mnl_attr_put_u32(message, CTA_ID, entry->id);
	mnl_attr_put_u32(message, CTA_STATUS, htonl(entry->status));
	if (entry->has_timeout)
		mnl_attr_put_u32(message, CTA_TIMEOUT, htonl(entry->timeout));
	if (entry->tcp_state != TCP_CONNTRACK_NONE)
		put_event_tcp(message, entry);
	if (entry->mark != 0)
		mnl_attr_put_u32(message, CTA_MARK, htonl(entry->mark));
	return message;
}
