/* Lowers xt's targets to nftables' expressions. */
#include <endian.h>

#include <rte_ip.h>

#include "fwd/mirror/nft/xt.h"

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

static bool lower_ct1(struct rule_decoder *decoder, const union xt_info *info)
{
	if (info->ct1.flags & XT_CT_NOTRACK || info->ct1.timeout[0] == '\0')
		return lower_ct(decoder, info);
	decoder_emit_timeout_policy(decoder);
	lower_ct(decoder, info); /* for its events, if it sets them too */
	return true;
}

const struct xt_type xt_targets[] = {
	{"CONNMARK", 1, SIZE_OF(connmark1), lower_set_connmark1},
	{"CONNMARK", 2, SIZE_OF(connmark2), lower_set_connmark2},
	{"CT", 0, SIZE_OF(ct), lower_ct},
	{"CT", 1, SIZE_OF(ct1), lower_ct1},
	{"CT", 2, SIZE_OF(ct1), lower_ct1},
	{"DSCP", 0, SIZE_OF(dscp.dscp), lower_set_dscp},
	{"MARK", 2, SIZE_OF(set_mark), lower_set_mark},
	{"NOTRACK", 0, 0, lower_notrack},
	{0},
};
