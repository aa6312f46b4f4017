/* What becomes of packets of one kind, asked of the workers' tables and of Linux. */
#pragma once

#include "fwd/mirror/question.h"
#include "fwd/mirror/route/nexthop.h"

enum answer_kind {
	ANSWER_UNKNOWN, /* fwd leaves it to Linux; or Linux has a route that fwd cannot follow */
	ANSWER_OWN,
	ANSWER_NO_ROUTE,
	ANSWER_BLACKHOLE,
	ANSWER_VRF,     /* a lookup in the VRF `vrf` follows */
	ANSWER_REFUSED, /* Linux does not say, or not reliably */
	ANSWER_ROUTED,  /* by the members, or by none yet */
};

struct answer {
	enum answer_kind kind;
	bool may_mislead; /* see answer_takes_nexthop_of_linux() */
	uint16_t vrf;
	unsigned count;
	struct group_member
		members[GROUP_MEMBERS_MAX]; /* those that can send; without identities */
};

/* Remembers Linux's last few answers, as most routes share theirs. Starts zeroed. */
struct answer_memory {
	struct remembered {
		uint64_t route;
		struct answer answer;
	} slots[64];
};

void answer_of_fwd(const struct fib *fib, const struct question *question, struct answer *answer);

/* It shares with the mirror only the decoding of messages, and the list of interfaces. */
int answer_of_linux(struct netlink *netlink, const struct interface_table *interfaces,
                    struct answer_memory *memory, const struct question *question,
                    struct answer *answer);

/*
 * IPv6 routes that share a nexthop object also share its cache, so Linux may name the wrong one of
 * them as the match. Only the nexthop that it takes is sure. This tells whether `answer` has that
 * one.
 */
bool answer_takes_nexthop_of_linux(struct netlink *netlink,
                                   const struct interface_table *interfaces,
                                   const struct question *question, const struct answer *answer);

bool answers_equal(const struct answer *a, const struct answer *b);
void answer_describe(const struct answer *answer, char *text, size_t size);
