/*
 * Which frames a DPDK port's device lets in. The port remembers what is wanted, and tells the
 * device whenever that runs and answers. An XDP port's filters stay Linux's.
 */
#pragma once

#include <stdbool.h>

#include <rte_ether.h>

#include "fwd/base/bounds.h"

struct port;

enum {
	FILTER_GROUPS_MAX = 64
};

struct vlan_set {
	uint64_t words[(RTE_ETHER_MAX_VLAN_ID + 1) / 64];
};

static inline void vlan_set_add(struct vlan_set *set, unsigned id)
{
	set->words[id / 64] |= UINT64_C(1) << id % 64;
}

struct port_filter {
	bool promiscuous;      /* asked for */
	bool takes_everything; /* it refused our MAC or all multicast */
	size_t group_count;    /* asked for, which may be more than fit */
	struct rte_ether_addr groups[FILTER_GROUPS_MAX];
	struct vlan_set vlans, given_vlans;

	/* What the device has yet to be told. */
	bool mac_is_new, mode_is_new, groups_are_new;
	bool has_warned_of_groups;

	/* What it has refused is offered again from `retry_at`, as its host may have been busy. */
	struct vlan_set refused_vlans;
	bool has_refused_groups;
	uint64_t retry_at;
};

void port_set_mac(struct port *port, const uint8_t mac[MAC_BYTES]);
void port_set_promiscuous(struct port *port, bool promiscuous);

/* Only for a port whose quirks have `multicast_slots`, or `filters_vlans`. */
void port_set_groups(struct port *port, const struct rte_ether_addr *groups, size_t count);
void port_set_vlans(struct port *port, const struct vlan_set *vlans);

/* Tells the device what has changed while it was busy. */
void port_update_filter(struct port *port);

/* Tells it everything, after a start. */
void port_restore_filter(struct port *port);
