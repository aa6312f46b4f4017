/* Finds the lowering of an xt match or target, or else leaves it to Linux. */
#include "fwd/mirror/nft/xt.h"

#include <stdio.h>

#include <linux/netfilter/nf_tables_compat.h>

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

static bool lower(struct rule_decoder *decoder, const struct xt_type *types, const char *name,
                  uint32_t revision, const struct nlattr *attribute)
{
	uint32_t family = decoder->item->key.table->item.key.type;
	union xt_info info;

	for (const struct xt_type *type = types; type->name != NULL; type++) {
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

	if (attributes->highest <= NFTA_MATCH_INFO &&
	    lower(decoder, is_target ? xt_targets : xt_matches, name, revision,
	          attributes->of[NFTA_MATCH_INFO]))
		return;
	decoder->rule->expressions.count = count;
	snprintf(text, sizeof(text), "xt %s %s/%u", is_target ? "target" : "match", name, revision);
	decoder_emit_unsupported(decoder, text, !leaves_conntrack_off(name));
}
