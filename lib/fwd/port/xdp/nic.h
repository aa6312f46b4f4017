/* A Linux interface, as far as it matters to an XDP port. */
#pragma once

#include "fwd/linux/link.h"

/* A frame and its mbuf share one page. */
#define XDP_MTU_MAX 3498

struct nic {
	struct link link;
	char driver[32];
	unsigned queues;     /* that it receives on */
	unsigned rx_ring;    /* the descriptors of each, or 0 if the driver does not say */
	bool has_dispatcher; /* its XDP program is one that an fwd has left */
	bool is_ethernet;
	bool strips_tags; /* VLAN tags, before an XDP program can see them */
};

/*
 * Changes nothing. An interface that is missing is no error: `link.exists` is then false. One that
 * has an XDP program takes CAP_SYS_ADMIN.
 */
int nic_describe(const struct netns *netns, const char *name, struct nic *nic);

/* Returns 0 if fwd could take it, with the MTU `mtu`, or else says why not. */
int nic_check(const struct nic *nic, unsigned mtu, struct error *error);

int nic_set_tag_stripping(const struct netns *netns, const char *name, bool on);
