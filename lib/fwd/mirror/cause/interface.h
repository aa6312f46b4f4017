/*
 * All that can touch a transit packet as it enters or leaves by one interface, besides its
 * settings: qdiscs, tc filters, BPF programs, and interfaces stacked on it. What cannot be read
 * counts as present.
 */
#pragma once

#include "fwd/base/array.h"
#include "fwd/linux/rx_handler.h"
#include "fwd/mirror/cause/cause.h"

enum direction {
	INGRESS,
	EGRESS,
	DIRECTIONS
};

struct interface_hooks {
	struct cause tc[DIRECTIONS];  /* a qdisc or filter */
	struct cause tcx[DIRECTIONS]; /* a BPF program in tc's place */
	struct cause stacked;         /* an interface on top that may take its frames */
	struct cause stacked_so_far;  /* the same, from the scan that is still running */
	bool has_macvlan_so_far;
	uint8_t rx_handler; /* enum rx_handler; unknown again whenever Linux announces the link */
};

/* The macvlans in bridge mode on the interfaces of interest, in whichever namespace they are. */
struct bridged_mac {
	int lower;
	uint8_t mac[8]; /* padded with zeros */
};

struct bridged_macs {
	ARRAY(struct bridged_mac) sorted;
};

/* stacked.c */
bool bridged_macs_have(const struct bridged_macs *macs, int lower, const uint8_t mac[MAC_BYTES]);

/* Gives the hooks of an interface that is of interest, and its link; or NULL. */
typedef struct interface_hooks *hooks_finder(void *context, int ifindex, const struct link **link);

/* tc.c. Adds to the hooks that `find` gives, and returns 0 or -errno. */
int hooks_find_tc(struct netlink *netlink, hooks_finder *find, void *context);

/* tc.c. Replaces `tcx`. Linux announces no change to these. */
void hooks_read_tcx(const struct netns *netns, const struct link *link,
                    struct cause tcx[DIRECTIONS]);
