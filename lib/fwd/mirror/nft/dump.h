/* The messages of a dump of all but set elements, held until it is known to be of one generation.
 */
#pragma once

#include "fwd/base/ip.h"
#include "fwd/mirror/nft/attribute.h"

/* Two generations of these sizes have their slots side by side. */
enum {
	RULES_MAX = 100000,
	CHAINS_AND_OBJECTS_MAX = 30000,
};

/* It starts zeroed. Tables come first and rules last. */
struct nft_dump {
	ARRAY(uint32_t) words;
	size_t rules, chains_and_objects;
	uint64_t last_rule;
	bool uses_conntrack[IP_FAMILIES]; /* as conntrack_use.h has it */
	int result; /* 0, -ENOMEM, -E2BIG, or -EAGAIN if Linux has skipped or repeated rules */
};

/* A netlink_reader, whose context is the dump. */
void nft_dump_add(const struct nlmsghdr *message, void *context);

/* The first message for NULL, and NULL after the last. */
const struct nlmsghdr *nft_dump_next(const struct nft_dump *dump, const struct nlmsghdr *previous);
