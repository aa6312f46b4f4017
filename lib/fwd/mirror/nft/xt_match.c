/* Lowers xt's matches to nftables' expressions. */
#include <endian.h>

#include <linux/netfilter/nf_tables_compat.h>
#include <linux/rtnetlink.h>

#include <rte_icmp.h>
#include <rte_ip.h>
#include <rte_tcp.h>
#include <rte_udp.h>

#include "fwd/mirror/nft/xt.h"

enum {
	PORT = sizeof(uint16_t),
	ANY_ICMP_TYPE = 0xff,
	ROUTING_TYPE_OFFSET = 2,
	SEGMENTS_LEFT_OFFSET = 3,
};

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

const struct xt_type xt_matches[] = {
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
	{0},
};
