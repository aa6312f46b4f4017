/* The mirror's state, for the files at the top of this folder and for tests. */
#pragma once

#include "fwd/mirror/cause/cause_part.h"
#include "fwd/mirror/conntrack/conntrack_part.h"
#include "fwd/mirror/mirror.h"
#include "fwd/mirror/neighbor/neighbor_part.h"
#include "fwd/mirror/nft/nft_part.h"
#include "fwd/mirror/route/route_part.h"
#include "fwd/mirror/rule/rule_part.h"

struct mirror {
	const struct netns *netns;
	struct fib *fib;
	int epoll_fd;

	/* Each may read those before it, and no other. */
	struct cause_part causes;
	struct link_part links;
	struct neighbor_part neighbors;
	struct route_part routes;
	struct rule_part rules;
	struct nft_part nft;
	struct conntrack_part conntrack;

	unsigned firewall_holds;
	struct netlink connections; /* closed if the kernel cannot list sockets */
};
