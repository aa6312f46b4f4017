/*
 * What it takes to lower the matches and targets that iptables-nft keeps as xt structures. The
 * layout of one goes by its name and revision, and its numbers are in the host's order.
 */
#pragma once

#include <netinet/in.h>
#include <string.h>

#include <linux/netfilter/nf_conntrack_tuple_common.h>
#include <linux/netfilter/xt_CT.h>
#include <linux/netfilter/xt_addrtype.h>
#include <linux/netfilter/xt_comment.h>
#include <linux/netfilter/xt_connmark.h>
#include <linux/netfilter/xt_conntrack.h>
#include <linux/netfilter/xt_dscp.h>
#include <linux/netfilter/xt_iprange.h>
#include <linux/netfilter/xt_length.h>
#include <linux/netfilter/xt_limit.h>
#include <linux/netfilter/xt_mac.h>
#include <linux/netfilter/xt_mark.h>
#include <linux/netfilter/xt_multiport.h>
#include <linux/netfilter/xt_pkttype.h>
#include <linux/netfilter/xt_state.h>
#include <linux/netfilter/xt_tcpudp.h>
#include <linux/netfilter_ipv4/ip_tables.h>
#include <linux/netfilter_ipv4/ipt_ttl.h>
#include <linux/netfilter_ipv6/ip6t_rt.h>

#include "fwd/mirror/nft/decoder.h"

enum {
	WORD = sizeof(uint32_t),
};

/* A copy, as netlink aligns less than these need. */
union xt_info {
	struct xt_addrtype_info_v1 addrtype;
	struct xt_comment_info comment;
	struct xt_connmark_tginfo1 connmark1;
	struct xt_connmark_tginfo2 connmark2;
	struct xt_conntrack_mtinfo1 conntrack1;
	struct xt_conntrack_mtinfo2 conntrack2; /* revision 3 only adds to its end */
	struct xt_ct_target_info ct;
	struct xt_ct_target_info_v1 ct1; /* it begins as `ct` does */
	struct xt_dscp_info dscp;        /* the target's is its first byte */
	struct ipt_icmp icmp;            /* ICMPv6's is the same */
	struct xt_iprange_mtinfo iprange;
	struct xt_length_info length;
	struct xt_rateinfo limit;
	struct xt_mac_info mac;
	struct xt_mark_mtinfo1 mark; /* connmark's is the same */
	struct xt_mark_tginfo2 set_mark;
	struct xt_multiport_v1 multiport;
	struct xt_pkttype_info pkttype;
	struct ip6t_rt rt;
	struct xt_state_info state;
	struct xt_tcp tcp;
	struct xt_tos_match_info tos;
	struct ipt_ttl_info ttl; /* hl's is the same */
	struct xt_udp udp;
};

/* Returns false if it cannot be said exactly. What it has emitted is then taken back. */
typedef bool xt_lowering(struct rule_decoder *decoder, const union xt_info *info);

#define SIZE_OF(member) sizeof(((union xt_info *)NULL)->member)

struct xt_type {
	const char *name;
	uint32_t revision;
	size_t size;
	xt_lowering *lower;
};

/* Each list ends with a type that has no name. */
extern const struct xt_type xt_matches[], xt_targets[];

static inline bool is_ipv6(const struct rule_decoder *decoder)
{
	return decoder->item->key.table->item.key.type == NFPROTO_IPV6;
}

/* All expressions here work on the scratch register. */
static inline void emit(struct rule_decoder *decoder, uint8_t kind, unsigned length,
                        struct expression expression)
{
	expression.kind = kind;
	expression.from = expression.to = SCRATCH_REGISTER;
	expression.length = length;
	decoder->uses_scratch = true;
	decoder_emit(decoder, expression);
}

static inline void emit_key(struct rule_decoder *decoder, uint8_t kind, uint32_t key)
{
	emit(decoder, kind, WORD, (struct expression){.key = key});
}

static inline void load(struct rule_decoder *decoder, uint32_t base, uint32_t offset,
                        unsigned length)
{
	emit(decoder, EXPRESSION_PAYLOAD, length,
	     (struct expression){.payload = {.base = base, .offset = offset}});
}

/* `mask` and `xor` are as they lie in memory. */
static inline void combine(struct rule_decoder *decoder, uint32_t mask, uint32_t xor,
                           unsigned length)
{
	struct expression step = {.bitwise.op = NFT_BITWISE_BOOL};

	memcpy(step.bitwise.mask, &mask, length);
	memcpy(step.bitwise.xor, &xor, length);
	emit(decoder, EXPRESSION_BITWISE, length, step);
}

/* Loads the header's first two bytes, and returns how far up in them the DSCP lies. */
static inline unsigned load_dscp(struct rule_decoder *decoder)
{
	load(decoder, NFT_PAYLOAD_NETWORK_HEADER, 0, 2);
	return is_ipv6(decoder) ? 6 : 2;
}
