/* Reads the parts that nftables' messages have in common. Numbers in them are big-endian. */
#pragma once

#include <linux/netfilter/nfnetlink.h>

#include "fwd/linux/netlink.h"
#include "fwd/policy/ruleset.h"

enum {
	NFT_ATTRIBUTES_MAX = 32
};

/* The attributes of a message or nest, by type. Absent ones are NULL. */
struct nft_attributes {
	const struct nlattr *of[NFT_ATTRIBUTES_MAX];
	unsigned highest; /* of the types that are present. A newer Linux adds higher ones */
};

/* mnl_attr_for_each_nested() for a nest that may be NULL. */
#define NFT_FOR_EACH(attribute, nest) \
	for (const struct nlattr *(attribute) = nft_next(nest, NULL); (attribute) != NULL; \
	     (attribute) = nft_next(nest, attribute))

const struct nlattr *nft_next(const struct nlattr *nest, const struct nlattr *previous);

struct nft_attributes nft_message_attributes(const struct nlmsghdr *message);
struct nft_attributes nft_nested(const struct nlattr *nest);

/* NFT_MSG_*, with each of Linux 6.3's DESTROY types taken as its DEL. */
unsigned nft_message_type(const struct nlmsghdr *message);

/* NFPROTO_* */
uint8_t nft_message_family(const struct nlmsghdr *message);

/* A quota that runs out is announced, though by no transaction. */
bool nft_is_outside_transaction(const struct nlmsghdr *message);

/* Whether tables of a family can see routed packets. Those of arp and bridge cannot. */
bool nft_family_is_followed(uint8_t table_family);
bool nft_family_sees(uint8_t table_family, unsigned ip_family);

uint32_t nft_u32(const struct nlattr *attribute, uint32_t otherwise);
uint64_t nft_u64(const struct nlattr *attribute, uint64_t otherwise);

/* Copies the bytes of an NFTA_DATA_VALUE in `nest`. Returns how many, or 0 if they do not fit. */
size_t nft_value(const struct nlattr *nest, void *bytes, size_t room);

/* The comment in a rule's, chain's or object's user data, or NULL. */
const char *nft_comment(const struct nlattr *user_data);

/* The name of an expression in a list, and its attributes. */
const char *nft_expression_name(const struct nlattr *expression);
struct nft_attributes nft_expression_attributes(const struct nlattr *expression);

/* Starts a request. Its attributes go to netlink_message(). */
void nft_begin(struct netlink *netlink, unsigned type, uint16_t flags, uint8_t family);
