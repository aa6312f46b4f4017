/*
 * BPF programs on netfilter's hooks, which Linux has had since 6.4. They show only in the machine's
 * list of BPF links, where ids rise, so each link is looked at once. All this takes CAP_SYS_ADMIN.
 */
#pragma once

#include "fwd/base/ip.h"
#include "fwd/linux/netns.h"

enum {
	NETFILTER_LINKS_MAX = 16
};

/* Those that see one namespace's transit or input. Zeroed, it knows of none yet. */
struct netfilter_links {
	uint32_t newest_id; /* of all links that have been looked at */
	struct netfilter_link {
		uint32_t id; /* or 0 */
		enum ip_family family;
		bool sees_transit, sees_input;
	} links[NETFILTER_LINKS_MAX];
};

/* Whether this kernel has such programs. */
bool netfilter_links_exist(void);

/* Adds the new links and removes those that have gone. Returns 0 or -errno. */
int netfilter_links_refresh(struct netfilter_links *links, const struct netns *netns);
