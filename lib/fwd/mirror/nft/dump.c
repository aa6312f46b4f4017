#include "fwd/mirror/nft/dump.h"

#include <errno.h>
#include <string.h>

#include "fwd/mirror/nft/conntrack_use.h"

_Static_assert(2 * (RULES_MAX + CHAINS_AND_OBJECTS_MAX) < RULE_SLOTS, "too few slots");

static size_t words_in(const struct nlmsghdr *message)
{
	return NLMSG_ALIGN(message->nlmsg_len) / sizeof(uint32_t);
}

/*
 * Linux resumes a dump by counting rules, among them those of a transaction that is then given up,
 * as with `nft --check`. That changes no generation, but each rule names the one before it.
 */
static bool follows_last_rule(struct nft_dump *dump, const struct nlmsghdr *message)
{
	struct nft_attributes attributes = nft_message_attributes(message);
	uint64_t last = dump->last_rule;

	dump->last_rule = nft_u64(attributes.of[NFTA_RULE_HANDLE], 0);
	return nft_u64(attributes.of[NFTA_RULE_POSITION], last) == last;
}

static int add(struct nft_dump *dump, const struct nlmsghdr *message)
{
	unsigned type = nft_message_type(message);

	dump->rules += type == NFT_MSG_NEWRULE;
	dump->chains_and_objects += type == NFT_MSG_NEWCHAIN || type == NFT_MSG_NEWOBJ;
	if (dump->rules > RULES_MAX || dump->chains_and_objects > CHAINS_AND_OBJECTS_MAX)
		return -E2BIG;
	if (type == NFT_MSG_NEWRULE && !follows_last_rule(dump, message))
		return -EAGAIN;
	while (dump->words.room < dump->words.count + words_in(message)) {
		if (!array_make_room((void **)&dump->words.items, dump->words.room,
		                     &dump->words.room, sizeof(*dump->words.items)))
			return -ENOMEM;
	}
	memcpy(dump->words.items + dump->words.count, message, message->nlmsg_len);
	dump->words.count += words_in(message);
	return 0;
}

void nft_dump_add(const struct nlmsghdr *message, void *context)
{
	const uint8_t tracked = conntrack_use_family(message);
	struct nft_dump *dump = context;

	for (int family = 0; tracked != NFPROTO_UNSPEC && family < IP_FAMILIES; family++)
		dump->uses_conntrack[family] |= nft_family_sees(tracked, family);
	if (dump->result == 0 && nft_family_is_followed(nft_message_family(message)))
		dump->result = add(dump, message);
}

const struct nlmsghdr *nft_dump_next(const struct nft_dump *dump, const struct nlmsghdr *previous)
{
	size_t at = previous != NULL
	                    ? (const uint32_t *)previous - dump->words.items + words_in(previous)
	                    : 0;

	return at < dump->words.count ? (const struct nlmsghdr *)(dump->words.items + at) : NULL;
}
