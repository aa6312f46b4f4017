#include "fwd/mirror/nft/attribute.h"

#include <endian.h>
#include <string.h>

#include "fwd/base/ip.h"

enum {
	FIRST_DESTROY_TYPE = 26, /* NFT_MSG_DESTROYTABLE */
	COMMENT_TYPE = 0,
};

const struct nlattr *nft_next(const struct nlattr *nest, const struct nlattr *previous)
{
	const char *start, *next;
	ptrdiff_t left;

	if (nest == NULL)
		return NULL;
	start = mnl_attr_get_payload(nest);
	next = previous != NULL ? (const char *)mnl_attr_next(previous) : start;
	left = mnl_attr_get_payload_len(nest) - (next - start);
	return mnl_attr_ok((const struct nlattr *)next, (int)left) ? (const struct nlattr *)next
	                                                           : NULL;
}

static struct nft_attributes attributes_in(void *start, size_t size)
{
	struct nft_attributes attributes = {0};
	const struct nlattr *attr;

	mnl_attr_for_each_payload(start, size) {
		unsigned type = mnl_attr_get_type(attr);

		if (type < NFT_ATTRIBUTES_MAX)
			attributes.of[type] = attr;
		attributes.highest = RTE_MAX(attributes.highest, type);
	}
	return attributes;
}

struct nft_attributes nft_message_attributes(const struct nlmsghdr *message)
{
	if (netlink_header(message, sizeof(struct nfgenmsg)) == NULL)
		return (struct nft_attributes){0};
	return attributes_in(mnl_nlmsg_get_payload_offset(message, sizeof(struct nfgenmsg)),
	                     mnl_nlmsg_get_payload_len(message) - sizeof(struct nfgenmsg));
}

struct nft_attributes nft_nested(const struct nlattr *nest)
{
	if (nest == NULL)
		return (struct nft_attributes){0};
	return attributes_in(mnl_attr_get_payload(nest), mnl_attr_get_payload_len(nest));
}

unsigned nft_message_type(const struct nlmsghdr *message)
{
	static const uint8_t deletions[] = {
		NFT_MSG_DELTABLE,   NFT_MSG_DELCHAIN, NFT_MSG_DELRULE,      NFT_MSG_DELSET,
		NFT_MSG_DELSETELEM, NFT_MSG_DELOBJ,   NFT_MSG_DELFLOWTABLE,
	};
	unsigned type = NFNL_MSG_TYPE(message->nlmsg_type);

	return type - FIRST_DESTROY_TYPE < RTE_DIM(deletions) ? deletions[type - FIRST_DESTROY_TYPE]
	                                                      : type;
}

uint8_t nft_message_family(const struct nlmsghdr *message)
{
	const struct nfgenmsg *header = netlink_header(message, sizeof(*header));

	return header != NULL ? header->nfgen_family : NFPROTO_UNSPEC;
}

bool nft_is_outside_transaction(const struct nlmsghdr *message)
{
	return nft_message_type(message) == NFT_MSG_NEWOBJ && message->nlmsg_pid == 0;
}

bool nft_family_is_followed(uint8_t table_family)
{
	return table_family != NFPROTO_ARP && table_family != NFPROTO_BRIDGE;
}

bool nft_family_sees(uint8_t table_family, unsigned ip_family)
{
	return nft_family_is_followed(table_family) &&
	       table_family != (ip_family == IPV4 ? NFPROTO_IPV6 : NFPROTO_IPV4);
}

uint32_t nft_u32(const struct nlattr *attribute, uint32_t otherwise)
{
	return be32toh(netlink_u32(attribute, htobe32(otherwise)));
}

uint64_t nft_u64(const struct nlattr *attribute, uint64_t otherwise)
{
	return netlink_payload(attribute, sizeof(uint64_t)) != NULL
	               ? be64toh(mnl_attr_get_u64(attribute))
	               : otherwise;
}

size_t nft_value(const struct nlattr *nest, void *bytes, size_t room)
{
	const struct nlattr *value = nft_next(nest, NULL);

	if (value == NULL || mnl_attr_get_type(value) != NFTA_DATA_VALUE ||
	    mnl_attr_get_payload_len(value) > room)
		return 0;
	memcpy(bytes, mnl_attr_get_payload(value), mnl_attr_get_payload_len(value));
	return mnl_attr_get_payload_len(value);
}

/* nft and iptables fill the user data with fields: a byte of type, one of length, and the value. */
const char *nft_comment(const struct nlattr *user_data)
{
	const uint8_t *bytes = netlink_payload(user_data, 1);
	size_t size = bytes != NULL ? mnl_attr_get_payload_len(user_data) : 0;

	for (size_t at = 0; at + 2 <= size && at + 2 + bytes[at + 1] <= size;
	     at += 2 + bytes[at + 1]) {
		if (bytes[at] == COMMENT_TYPE &&
		    memchr(bytes + at + 2, '\0', bytes[at + 1]) != NULL)
			return (const char *)bytes + at + 2;
	}
	return NULL;
}

const char *nft_expression_name(const struct nlattr *expression)
{
	return netlink_text(nft_nested(expression).of[NFTA_EXPR_NAME]);
}

struct nft_attributes nft_expression_attributes(const struct nlattr *expression)
{
	return nft_nested(nft_nested(expression).of[NFTA_EXPR_DATA]);
}

void nft_begin(struct netlink *netlink, unsigned type, uint16_t flags, uint8_t family)
{
	struct nfgenmsg *header =
		netlink_begin(netlink, NFNL_SUBSYS_NFTABLES << 8 | type, flags, sizeof(*header));

	header->nfgen_family = family;
}
