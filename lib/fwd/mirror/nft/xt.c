/*
 * Lowers the matches and targets that iptables-nft keeps as xt structures. The layout of one goes
 * by its name and revision, and its numbers are in the host's order.
 */
#include <endian.h>
#include <netinet/in.h>
#include <stdio.h>
#include <string.h>

#include <linux/netfilter/nf_conntrack_tuple_common.h>
#include <linux/netfilter/nf_tables_compat.h>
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
#include <linux/rtnetlink.h>

#include <rte_icmp.h>
#include <rte_ip.h>
#include <rte_tcp.h>
#include <rte_udp.h>

#include "fwd/mirror/nft/decoder.h"

enum {
	WORD = sizeof(uint32_t),
	PORT = sizeof(uint16_t),
	ANY_ICMP_TYPE = 0xff,
	ROUTING_TYPE_OFFSET = 2,
	SEGMENTS_LEFT_OFFSET = 3,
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
	struct xt_dscp_info dscp; /* the target's is its first byte */
	struct ipt_icmp icmp;     /* ICMPv6's is the same */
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

static bool is_ipv6(const struct rule_decoder *decoder)
{
	return decoder->item->key.table->item.key.type == NFPROTO_IPV6;
}

/* All expressions here work on the scratch register. */
static void emit(struct rule_decoder *decoder, uint8_t kind, unsigned length,
                 struct expression expression)
{
	expression.kind = kind;
	expression.from = expression.to = SCRATCH_REGISTER;
	expression.length = length;
	decoder->uses_scratch = true;
	decoder_emit(decoder, expression);
}

static void emit_key(struct rule_decoder *decoder, uint8_t kind, uint32_t key)
{
	emit(decoder, kind, WORD, (struct expression){.key = key});
}

static void load(struct rule_decoder *decoder, uint32_t base, uint32_t offset, unsigned length)
{
	emit(decoder, EXPRESSION_PAYLOAD, length,
	     (struct expression){.payload = {.base = base, .offset = offset}});
}

static void load_address(struct rule_decoder *decoder, bool is_source, unsigned length)
{
	unsigned source = is_ipv6(decoder) ? offsetof(struct rte_ipv6_hdr, src_addr)
	                                   : offsetof(struct rte_ipv4_hdr, src_addr);

	load(decoder, NFT_PAYLOAD_NETWORK_HEADER,
	     source + (is_source          ? 0
	               : is_ipv6(decoder) ? DATA_BYTES
	                                  : WORD),
	     length);
}

static void match_bytes(struct rule_decoder *decoder, const void *low, const void *high,
                        unsigned length, bool is_inverted)
{
	struct expression match = {.is_inverted = is_inverted};

	memcpy(match.range.low, low, length);
	memcpy(match.range.high, high, length);
	emit(decoder, EXPRESSION_RANGE, length, match);
}

/* For a big-endian field of up to four bytes. */
static void match_number(struct rule_decoder *decoder, uint32_t low, uint32_t high, unsigned length,
                         bool is_inverted)
{
	low = htobe32(low << 8 * (WORD - length));
	high = htobe32(high << 8 * (WORD - length));
	match_bytes(decoder, &low, &high, length, is_inverted);
}

/* `mask` and `xor` are as they lie in memory. */
static void combine(struct rule_decoder *decoder, uint32_t mask, uint32_t xor, unsigned length)
{
	struct expression step = {.bitwise.op = NFT_BITWISE_BOOL};

	memcpy(step.bitwise.mask, &mask, length);
	memcpy(step.bitwise.xor, &xor, length);
	emit(decoder, EXPRESSION_BITWISE, length, step);
}

/* For a word in the host's order, or one byte. */
static void match_masked(struct rule_decoder *decoder, uint32_t mask, uint32_t value,
                         unsigned length, bool is_inverted)
{
	if (mask != UINT32_MAX)
		combine(decoder, mask, 0, length);
	match_bytes(decoder, &value, &value, length, is_inverted);
}

static void need_transport_header(struct rule_decoder *decoder, unsigned length)
{
	emit(decoder, EXPRESSION_TRANSPORT_HEADER, length, (struct expression){0});
}

static void match_port(struct rule_decoder *decoder, unsigned offset, const uint16_t *range,
                       bool is_inverted)
{
	if (range[0] == 0 && range[1] == UINT16_MAX && !is_inverted)
		return;
	load(decoder, NFT_PAYLOAD_TRANSPORT_HEADER, offset, PORT);
	match_number(decoder, range[0], range[1], PORT, is_inverted);
}

static bool lower_udp(struct rule_decoder *decoder, const union xt_info *info)
{
	need_transport_header(decoder, sizeof(struct rte_udp_hdr));
	match_port(decoder, 0, info->udp.spts, info->udp.invflags & XT_UDP_INV_SRCPT);
	match_port(decoder, PORT, info->udp.dpts, info->udp.invflags & XT_UDP_INV_DSTPT);
	return !(info->udp.invflags & ~XT_UDP_INV_MASK);
}

static bool lower_tcp(struct rule_decoder *decoder, const union xt_info *info)
{
	const struct xt_tcp *tcp = &info->tcp;

	need_transport_header(decoder, sizeof(struct rte_tcp_hdr));
	match_port(decoder, 0, tcp->spts, tcp->invflags & XT_TCP_INV_SRCPT);
	match_port(decoder, PORT, tcp->dpts, tcp->invflags & XT_TCP_INV_DSTPT);
	if (tcp->flg_mask != 0 || tcp->flg_cmp != 0 || tcp->invflags & XT_TCP_INV_FLAGS) {
		load(decoder, NFT_PAYLOAD_TRANSPORT_HEADER, offsetof(struct rte_tcp_hdr, tcp_flags),
		     1);
		match_masked(decoder, tcp->flg_mask, tcp->flg_cmp, 1,
		             tcp->invflags & XT_TCP_INV_FLAGS);
	}
	return tcp->option == 0 && !(tcp->invflags & ~XT_TCP_INV_MASK);
}

static bool lower_multiport(struct rule_decoder *decoder, const union xt_info *info)
{
	const struct xt_multiport_v1 *ports = &info->multiport;
	struct expression match = {.is_inverted = ports->invert,
	                           .any.has_second = ports->flags == XT_MULTIPORT_EITHER};

	if (ports->count > XT_MULTI_PORTS || ports->flags > XT_MULTIPORT_EITHER ||
	    ports->invert > 1)
		return false;
	for (unsigned i = 0; i < ports->count; i++) {
		match.any.lows[match.any.count] = ports->ports[i];
		if (ports->pflags[i] && ++i == ports->count)
			return false;
		match.any.highs[match.any.count++] = ports->ports[i];
	}
	need_transport_header(decoder, 2 * PORT);
	load(decoder, NFT_PAYLOAD_TRANSPORT_HEADER,
	     ports->flags == XT_MULTIPORT_DESTINATION ? PORT : 0, PORT);
	if (match.any.has_second)
		decoder_emit(decoder,
		             (struct expression){.kind = EXPRESSION_PAYLOAD,
		                                 .to = SCRATCH_REGISTER + 1,
		                                 .length = PORT,
		                                 .payload = {.base = NFT_PAYLOAD_TRANSPORT_HEADER,
		                                             .offset = PORT}});
	emit(decoder, EXPRESSION_ANY_RANGE, PORT, match);
	return true;
}

/* The type and the code are one number, so that one range can be inverted. */
static bool lower_icmp(struct rule_decoder *decoder, const union xt_info *info)
{
	const struct ipt_icmp *icmp = &info->icmp;
	bool is_any = icmp->type == ANY_ICMP_TYPE && !is_ipv6(decoder);

	need_transport_header(decoder, sizeof(struct rte_icmp_hdr));
	load(decoder, NFT_PAYLOAD_TRANSPORT_HEADER, 0, 2);
	match_number(decoder, is_any ? 0 : icmp->type << 8 | icmp->code[0],
	             is_any ? UINT16_MAX : icmp->type << 8 | icmp->code[1], 2,
	             icmp->invflags & IPT_ICMP_INV);
	return !(icmp->invflags & ~IPT_ICMP_INV);
}

/* A type is a word in the host's order, so its first byte tells it. */
static bool match_address_type(struct rule_decoder *decoder, uint32_t flags, uint16_t types,
                               bool is_inverted)
{
	struct expression match = {.is_inverted = is_inverted};

	if (is_ipv6(decoder) && types == XT_ADDRTYPE_MULTICAST) {
		load_address(decoder, flags & NFTA_FIB_F_SADDR, 1);
		match_number(decoder, UINT8_MAX, UINT8_MAX, 1, is_inverted);
		return true;
	}
	/* For IPv6, iptables has its own idea of the other types, and of an interface's. */
	if (types >> (RTN_XRESOLVE + 1) != 0 ||
	    (is_ipv6(decoder) &&
	     (types != XT_ADDRTYPE_LOCAL || flags & (NFTA_FIB_F_IIF | NFTA_FIB_F_OIF))))
		return false;
	for (unsigned type = 0; type <= RTN_XRESOLVE; type++) {
		if (types >> type & 1) {
			match.any.lows[match.any.count] = type;
			match.any.highs[match.any.count++] = type;
		}
	}
	emit(decoder, EXPRESSION_FIB, WORD,
	     (struct expression){.fib = {flags, NFT_FIB_RESULT_ADDRTYPE}});
	emit(decoder, EXPRESSION_ANY_RANGE, 1, match);
	return true;
}

static bool lower_addrtype(struct rule_decoder *decoder, const union xt_info *info)
{
	const struct xt_addrtype_info_v1 *types = &info->addrtype;
	uint32_t device = types->flags & XT_ADDRTYPE_LIMIT_IFACE_IN    ? NFTA_FIB_F_IIF
	                  : types->flags & XT_ADDRTYPE_LIMIT_IFACE_OUT ? NFTA_FIB_F_OIF
	                                                               : 0;

	return types->flags < 2 * XT_ADDRTYPE_LIMIT_IFACE_OUT &&
	       (types->source == 0 ||
	        match_address_type(decoder, NFTA_FIB_F_SADDR | device, types->source,
	                           types->flags & XT_ADDRTYPE_INVERT_SOURCE)) &&
	       (types->dest == 0 ||
	        match_address_type(decoder, NFTA_FIB_F_DADDR | device, types->dest,
	                           types->flags & XT_ADDRTYPE_INVERT_DEST));
}

static bool lower_iprange(struct rule_decoder *decoder, const union xt_info *info)
{
	const struct xt_iprange_mtinfo *range = &info->iprange;
	unsigned length = is_ipv6(decoder) ? DATA_BYTES : WORD;

	if (range->flags & IPRANGE_SRC) {
		load_address(decoder, true, length);
		match_bytes(decoder, &range->src_min, &range->src_max, length,
		            range->flags & IPRANGE_SRC_INV);
	}
	if (range->flags & IPRANGE_DST) {
		load_address(decoder, false, length);
		match_bytes(decoder, &range->dst_min, &range->dst_max, length,
		            range->flags & IPRANGE_DST_INV);
	}
	return !(range->flags & ~(IPRANGE_SRC | IPRANGE_DST | IPRANGE_SRC_INV | IPRANGE_DST_INV));
}

static bool lower_ttl(struct rule_decoder *decoder, const union xt_info *info)
{
	uint8_t mode = info->ttl.mode, ttl = info->ttl.ttl;

	load(decoder, NFT_PAYLOAD_NETWORK_HEADER,
	     is_ipv6(decoder) ? offsetof(struct rte_ipv6_hdr, hop_limits)
	                      : offsetof(struct rte_ipv4_hdr, time_to_live),
	     1);
	match_number(decoder, mode == IPT_TTL_GT ? 0 : ttl, mode == IPT_TTL_LT ? UINT8_MAX : ttl, 1,
	             mode != IPT_TTL_EQ);
	return mode <= IPT_TTL_GT;
}

/* IPv6's field leaves out the header. */
static bool lower_length(struct rule_decoder *decoder, const union xt_info *info)
{
	unsigned header = is_ipv6(decoder) ? sizeof(struct rte_ipv6_hdr) : 0;

	if (info->length.max < header || info->length.invert > 1)
		return false;
	load(decoder, NFT_PAYLOAD_NETWORK_HEADER,
	     is_ipv6(decoder) ? offsetof(struct rte_ipv6_hdr, payload_len)
	                      : offsetof(struct rte_ipv4_hdr, total_length),
	     2);
	match_number(decoder, RTE_MAX((unsigned)info->length.min, header) - header,
	             info->length.max - header, 2, info->length.invert);
	return true;
}

static void match_routing_header(struct rule_decoder *decoder, uint8_t offset, uint32_t low,
                                 uint32_t high, bool is_inverted)
{
	emit(decoder, EXPRESSION_EXTHDR, 1,
	     (struct expression){.exthdr = {.type = IPPROTO_ROUTING, .offset = offset}});
	match_number(decoder, low, RTE_MIN(high, (uint32_t)UINT8_MAX), 1, is_inverted);
}

static bool lower_rt(struct rule_decoder *decoder, const union xt_info *info)
{
	const struct ip6t_rt *rt = &info->rt;

	match_routing_header(decoder, SEGMENTS_LEFT_OFFSET, rt->segsleft[0], rt->segsleft[1],
	                     rt->invflags & IP6T_RT_INV_SGS);
	if (rt->flags & IP6T_RT_TYP)
		match_routing_header(decoder, ROUTING_TYPE_OFFSET, rt->rt_type, rt->rt_type,
		                     rt->invflags & IP6T_RT_INV_TYP);
	return !(rt->flags & ~(IP6T_RT_TYP | IP6T_RT_SGS)) && !(rt->invflags & ~IP6T_RT_INV_MASK) &&
	       rt->segsleft[0] <= UINT8_MAX && rt->rt_type <= UINT8_MAX;
}

static bool lower_limit(struct rule_decoder *decoder, const union xt_info *info)
{
	return info->limit.burst != 0 &&
	       decoder_emit_limit(decoder, (struct limit_settings){.rate = XT_LIMIT_SCALE,
	                                                           .seconds = info->limit.avg,
	                                                           .burst = info->limit.burst});
}

static bool lower_mac(struct rule_decoder *decoder, const union xt_info *info)
{
	load(decoder, NFT_PAYLOAD_LL_HEADER, ETH_ALEN, ETH_ALEN);
	match_bytes(decoder, info->mac.srcaddr, info->mac.srcaddr, ETH_ALEN, info->mac.invert);
	return (unsigned)info->mac.invert <= 1;
}

static bool lower_pkttype(struct rule_decoder *decoder, const union xt_info *info)
{
	emit_key(decoder, EXPRESSION_META, NFT_META_PKTTYPE);
	match_masked(decoder, UINT32_MAX, info->pkttype.pkttype, WORD, info->pkttype.invert);
	return (unsigned)info->pkttype.invert <= 1;
}

static bool lower_mark(struct rule_decoder *decoder, const union xt_info *info)
{
	emit_key(decoder, EXPRESSION_META, NFT_META_MARK);
	match_masked(decoder, info->mark.mask, info->mark.mark, WORD, info->mark.invert);
	return info->mark.invert <= 1;
}

static bool lower_connmark(struct rule_decoder *decoder, const union xt_info *info)
{
	emit_key(decoder, EXPRESSION_CT, NFT_CT_MARK);
	match_masked(decoder, info->mark.mask, info->mark.mark, WORD, info->mark.invert);
	return info->mark.invert <= 1;
}

static void match_any_bit(struct rule_decoder *decoder, uint32_t key, uint32_t bits,
                          bool is_inverted)
{
	emit_key(decoder, EXPRESSION_CT, key);
	match_masked(decoder, bits, 0, WORD, !is_inverted);
}

static bool lower_state(struct rule_decoder *decoder, const union xt_info *info)
{
	match_any_bit(decoder, NFT_CT_STATE, info->state.statemask, false);
	return true;
}

static bool match_conntrack(struct rule_decoder *decoder, uint16_t flags, uint16_t inverted,
                            uint16_t states, uint16_t statuses)
{
	const uint16_t no_entry = XT_CONNTRACK_STATE_INVALID | XT_CONNTRACK_STATE_UNTRACKED;
	uint16_t of_entry = flags & ~(XT_CONNTRACK_STATE | XT_CONNTRACK_STATE_ALIAS);
	uint8_t direction =
		inverted & XT_CONNTRACK_DIRECTION ? IP_CT_DIR_REPLY : IP_CT_DIR_ORIGINAL;

	if (flags & XT_CONNTRACK_STATE) {
		/* Without an entry the state alone decides, where loading more would end the rule.
		 */
		if (of_entry != 0 && (inverted & XT_CONNTRACK_STATE ? ~states : states) & no_entry)
			return false;
		match_any_bit(decoder, CT_KEY_XT_STATE, states, inverted & XT_CONNTRACK_STATE);
	}
	if (flags & XT_CONNTRACK_DIRECTION) {
		emit_key(decoder, EXPRESSION_CT, NFT_CT_DIRECTION);
		match_number(decoder, direction, direction, 1, false);
	}
	if (flags & XT_CONNTRACK_STATUS)
		match_any_bit(decoder, NFT_CT_STATUS, statuses, inverted & XT_CONNTRACK_STATUS);
	return (flags & XT_CONNTRACK_STATE || of_entry != 0) &&
	       !(of_entry & ~(XT_CONNTRACK_DIRECTION | XT_CONNTRACK_STATUS));
}

static bool lower_conntrack1(struct rule_decoder *decoder, const union xt_info *info)
{
	return match_conntrack(decoder, info->conntrack1.match_flags, info->conntrack1.invert_flags,
	                       info->conntrack1.state_mask, info->conntrack1.status_mask);
}

static bool lower_conntrack2(struct rule_decoder *decoder, const union xt_info *info)
{
	return match_conntrack(decoder, info->conntrack2.match_flags, info->conntrack2.invert_flags,
	                       info->conntrack2.state_mask, info->conntrack2.status_mask);
}

static bool lower_comment(struct rule_decoder *decoder, const union xt_info *info __rte_unused)
{
	decoder->comment =
		netlink_text(nft_expression_attributes(decoder->current).of[NFTA_MATCH_INFO]);
	return true;
}

/* Loads the header's first two bytes, and returns how far up in them the DSCP lies. */
static unsigned load_dscp(struct rule_decoder *decoder)
{
	load(decoder, NFT_PAYLOAD_NETWORK_HEADER, 0, 2);
	return is_ipv6(decoder) ? 6 : 2;
}

static bool lower_dscp(struct rule_decoder *decoder, const union xt_info *info)
{
	unsigned shift = load_dscp(decoder);

	match_masked(decoder, htobe16(XT_DSCP_MAX << shift), htobe16(info->dscp.dscp << shift), 2,
	             info->dscp.invert);
	return info->dscp.dscp <= XT_DSCP_MAX;
}

/* The DSCP and the two bits of ECN below it. */
static bool lower_tos(struct rule_decoder *decoder, const union xt_info *info)
{
	unsigned shift = load_dscp(decoder) - XT_DSCP_SHIFT;

	match_masked(decoder, htobe16(info->tos.tos_mask << shift),
	             htobe16(info->tos.tos_value << shift), 2, info->tos.invert);
	return true;
}

static bool lower_set_dscp(struct rule_decoder *decoder, const union xt_info *info)
{
	struct expression store = {.payload.base = NFT_PAYLOAD_NETWORK_HEADER};
	unsigned shift = load_dscp(decoder);

	if (!is_ipv6(decoder)) {
		store.payload.csum_type = NFT_PAYLOAD_CSUM_INET;
		store.payload.csum_offset = offsetof(struct rte_ipv4_hdr, hdr_checksum);
	}
	combine(decoder, htobe16(~(XT_DSCP_MAX << shift)), htobe16(info->dscp.dscp << shift), 2);
	emit(decoder, EXPRESSION_PAYLOAD_SET, 2, store);
	return info->dscp.dscp <= XT_DSCP_MAX;
}

static bool lower_set_mark(struct rule_decoder *decoder, const union xt_info *info)
{
	emit_key(decoder, EXPRESSION_META, NFT_META_MARK);
	combine(decoder, ~info->set_mark.mask, info->set_mark.mark, WORD);
	emit_key(decoder, EXPRESSION_META_SET, NFT_META_MARK);
	return true;
}

/*
 * A copy that keeps some bits of the old mark would need two registers in one expression. Without
 * an entry the load ends the rule, which is all the same for the rule's last expression.
 */
static bool set_connmark(struct rule_decoder *decoder, struct xt_connmark_tginfo1 info)
{
	if (info.mode == XT_CONNMARK_SAVE) {
		emit_key(decoder, EXPRESSION_META, NFT_META_MARK);
		combine(decoder, info.nfmask, 0, WORD);
	} else {
		emit_key(decoder, EXPRESSION_CT, NFT_CT_MARK);
		combine(decoder, info.mode == XT_CONNMARK_SET ? ~info.ctmask : info.ctmask,
		        info.mode == XT_CONNMARK_SET ? info.ctmark : 0, WORD);
	}
	if (info.mode == XT_CONNMARK_RESTORE)
		emit_key(decoder, EXPRESSION_META_SET, NFT_META_MARK);
	else
		emit_key(decoder, EXPRESSION_CT_SET, NFT_CT_MARK);
	return decoder_is_at_last(decoder) &&
	       (info.mode == XT_CONNMARK_SET ||
	        (info.mode == XT_CONNMARK_SAVE && info.ctmask == UINT32_MAX) ||
	        (info.mode == XT_CONNMARK_RESTORE && info.nfmask == UINT32_MAX));
}

static bool lower_set_connmark1(struct rule_decoder *decoder, const union xt_info *info)
{
	return set_connmark(decoder, info->connmark1);
}

static bool lower_set_connmark2(struct rule_decoder *decoder, const union xt_info *info)
{
	const struct xt_connmark_tginfo2 *mark = &info->connmark2;

	return mark->shift_bits == 0 &&
	       set_connmark(decoder, (struct xt_connmark_tginfo1){mark->ctmark, mark->ctmask,
	                                                          mark->nfmask, mark->mode});
}

static bool lower_notrack(struct rule_decoder *decoder, const union xt_info *info __rte_unused)
{
	decoder_emit(decoder, (struct expression){.kind = EXPRESSION_NOTRACK});
	return true;
}

/* Only Linux runs what sets events, so the rest of the target need not be told. */
static bool lower_ct(struct rule_decoder *decoder, const union xt_info *info)
{
	struct expression events = {EXPRESSION_IMMEDIATE, .length = sizeof(info->ct.ct_events)};

	if (!(info->ct.flags & XT_CT_NOTRACK) && info->ct.ct_events != 0) {
		memcpy(events.data, &info->ct.ct_events, events.length);
		decoder_emit(decoder, events);
		decoder_emit(decoder,
		             (struct expression){EXPRESSION_CT_SET, .key = NFT_CT_EVENTMASK});
		return true;
	}
	return info->ct.flags & XT_CT_NOTRACK && !(info->ct.flags & ~XT_CT_MASK) &&
	       lower_notrack(decoder, info);
}

#define SIZE_OF(member) sizeof(((union xt_info *)NULL)->member)

/* Targets have their names in capitals, and matches do not. */
static const struct xt_type {
	const char *name;
	uint32_t revision;
	size_t size;
	xt_lowering *lower;
} types[] = {
	{"addrtype", 1, SIZE_OF(addrtype), lower_addrtype},
	{"comment", 0, SIZE_OF(comment), lower_comment},
	{"connmark", 1, SIZE_OF(mark), lower_connmark},
	{"conntrack", 1, SIZE_OF(conntrack1), lower_conntrack1},
	{"conntrack", 2, SIZE_OF(conntrack2), lower_conntrack2},
	{"conntrack", 3, SIZE_OF(conntrack2), lower_conntrack2},
	{"dscp", 0, SIZE_OF(dscp), lower_dscp},
	{"hl", 0, SIZE_OF(ttl), lower_ttl},
	{"icmp", 0, SIZE_OF(icmp), lower_icmp},
	{"icmp6", 0, SIZE_OF(icmp), lower_icmp},
	{"iprange", 1, SIZE_OF(iprange), lower_iprange},
	{"length", 0, SIZE_OF(length), lower_length},
	{"limit", 0, SIZE_OF(limit), lower_limit},
	{"mac", 0, SIZE_OF(mac), lower_mac},
	{"mark", 1, SIZE_OF(mark), lower_mark},
	{"multiport", 1, SIZE_OF(multiport), lower_multiport},
	{"pkttype", 0, SIZE_OF(pkttype), lower_pkttype},
	{"rt", 0, SIZE_OF(rt), lower_rt},
	{"state", 0, SIZE_OF(state), lower_state},
	{"tcp", 0, SIZE_OF(tcp), lower_tcp},
	{"tos", 1, SIZE_OF(tos), lower_tos},
	{"ttl", 0, SIZE_OF(ttl), lower_ttl},
	{"udp", 0, SIZE_OF(udp), lower_udp},
	{"CONNMARK", 1, SIZE_OF(connmark1), lower_set_connmark1},
	{"CONNMARK", 2, SIZE_OF(connmark2), lower_set_connmark2},
	{"CT", 0, SIZE_OF(ct), lower_ct},
	{"CT", 1, SIZE_OF(ct), lower_ct},
	{"CT", 2, SIZE_OF(ct), lower_ct},
	{"DSCP", 0, SIZE_OF(dscp.dscp), lower_set_dscp},
	{"MARK", 2, SIZE_OF(set_mark), lower_set_mark},
	{"NOTRACK", 0, 0, lower_notrack},
};

/* These turn on neither conntrack nor the reassembly of fragments. */
static bool leaves_conntrack_off(const char *name)
{
	static const char *const names[] = {
		"addrtype", "ah",     "bpf",       "devgroup",   "dscp",     "dst",
		"ecn",      "esp",    "frag",      "hashlimit",  "hbh",      "hl",
		"icmp",     "icmp6",  "iprange",   "ipv6header", "length",   "limit",
		"mac",      "mark",   "mh",        "multiport",  "owner",    "physdev",
		"pkttype",  "policy", "quota",     "recent",     "rpfilter", "rt",
		"sctp",     "set",    "statistic", "string",     "tcp",      "tcpmss",
		"time",     "tos",    "ttl",       "u32",        "udp",      "CHECKSUM",
		"CLASSIFY", "DSCP",   "HL",        "LOG",        "MARK",     "NFLOG",
		"NFQUEUE",  "REJECT", "SET",       "TCPMSS",     "TOS",      "TRACE",
		"TTL",
	};

	for (size_t i = 0; i < RTE_DIM(names); i++) {
		if (strcmp(names[i], name) == 0)
			return true;
	}
	return false;
}

static bool lower(struct rule_decoder *decoder, const char *name, uint32_t revision,
                  const struct nlattr *attribute)
{
	uint32_t family = decoder->item->key.table->item.key.type;
	union xt_info info;

	for (const struct xt_type *type = types; type < types + RTE_DIM(types); type++) {
		const void *bytes = netlink_payload(attribute, type->size);

		if (type->revision != revision || strcmp(type->name, name) != 0 || bytes == NULL)
			continue;
		memset(&info, 0, sizeof(info));
		memcpy(&info, bytes, type->size);
		return (family == NFPROTO_IPV4 || family == NFPROTO_IPV6) &&
		       type->lower(decoder, &info);
	}
	return false;
}

/* A target's attributes have the same numbers as a match's. */
void decode_xt(struct rule_decoder *decoder, const struct nft_attributes *attributes,
               bool is_target)
{
	const char *name = netlink_text(attributes->of[NFTA_MATCH_NAME]);
	uint32_t revision = nft_u32(attributes->of[NFTA_MATCH_REV], UINT32_MAX);
	size_t count = decoder->rule->expressions.count;
	char text[64];

	if (attributes->highest <= NFTA_MATCH_INFO && is_target == (name[0] <= 'Z') &&
	    lower(decoder, name, revision, attributes->of[NFTA_MATCH_INFO]))
		return;
	decoder->rule->expressions.count = count;
	snprintf(text, sizeof(text), "xt %s %s/%u", is_target ? "target" : "match", name, revision);
	decoder_emit_unsupported(decoder, text, !leaves_conntrack_off(name));
}
