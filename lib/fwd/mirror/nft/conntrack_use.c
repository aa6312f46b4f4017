#include "fwd/mirror/nft/conntrack_use.h"

#include <string.h>

#include "fwd/mirror/nft/decoder.h"

bool conntrack_use_by_object(uint32_t type)
{
	return type != NFT_OBJECT_COUNTER && type != NFT_OBJECT_QUOTA && type != NFT_OBJECT_LIMIT;
}

bool conntrack_use_by_set(const struct nft_attributes *attributes)
{
	bool counts = strcmp(nft_expression_name(attributes->of[NFTA_SET_EXPR]), "connlimit") == 0;

	NFT_FOR_EACH(expression, attributes->of[NFTA_SET_EXPRESSIONS])
	{
		counts |= strcmp(nft_expression_name(expression), "connlimit") == 0;
	}
	return counts;
}

static bool is_used_by_rule(const struct nft_attributes *attributes)
{
	NFT_FOR_EACH(expression, attributes->of[NFTA_RULE_EXPRESSIONS])
	{
		if (decoder_may_use_conntrack(nft_expression_name(expression)))
			return true;
	}
	return false;
}

uint8_t conntrack_use_family(const struct nlmsghdr *message)
{
	const uint8_t family = nft_message_family(message);
	const unsigned type = nft_message_type(message);
	struct nft_attributes attributes;
	bool is_used = false;

	/* Conntrack has no hooks in the first two. */
	if (family == NFPROTO_ARP || family == NFPROTO_NETDEV || type == NFT_MSG_NEWSETELEM ||
	    type == NFT_MSG_DELSETELEM)
		return NFPROTO_UNSPEC;
	attributes = nft_message_attributes(message);
	if (type == NFT_MSG_NEWOBJ || type == NFT_MSG_DELOBJ)
		is_used = conntrack_use_by_object(
			nft_u32(attributes.of[NFTA_OBJ_TYPE], NFT_OBJECT_COUNTER));
	else if (type == NFT_MSG_NEWSET || type == NFT_MSG_DELSET)
		is_used = conntrack_use_by_set(&attributes);
	else if (type == NFT_MSG_NEWRULE || type == NFT_MSG_DELRULE)
		is_used = family == NFPROTO_BRIDGE && is_used_by_rule(&attributes);
	if (!is_used)
		return NFPROTO_UNSPEC;
	return family == NFPROTO_BRIDGE ? NFPROTO_INET : family;
}
