/*
 * The followed interfaces: the twins, their bonds, the VLANs on either, the macvlans on any of
 * these, and the devices of all VRFs.
 */
#pragma once

#include <stdlib.h>

#include "fwd/mirror/cause/interface.h"
#include "fwd/table/adjacency.h"

/* Each can be stacked only on those before it. An XDP port's twin may be a link of any kind. */
enum interface_kind {
	INTERFACE_TWIN,
	INTERFACE_BOND,
	INTERFACE_VLAN,
	INTERFACE_MACVLAN,
	INTERFACE_VRF,
	INTERFACE_KINDS
};

/* A followed interface, as Linux has it. */
struct interface_view {
	struct link link;
	struct interface_hooks hooks;
	uint8_t kind; /* enum interface_kind */

	bool is_outdated, is_numbering_outdated; /* `link` has to be read again */
	bool is_changing_vrf; /* the tables may still have its routes from another VRF */

	/* Of a bond: one of its members that is no twin, or zeros. */
	struct foreign_member {
		int ifindex;
		char name[LINK_NAME_BYTES];
	} foreign_member;

	/* Why transit must go through Linux, if it comes in by this interface or leaves by it. */
	struct cause slow_causes[IP_FAMILIES], slow_egress;
	struct cause bypassed;              /* would be among them, but for `bypass = tc` */
	struct cause unserved[IP_FAMILIES]; /* why no service may take what comes in by it */

	struct iface iface; /* all this, as workers need it */
};

struct interface_table {
	struct interface_view *sorted; /* by ifindex */
	size_t count;
	int twins[PORTS_MAX];               /* each port's ifindex, or 0 */
	const struct bridged_macs *bridged; /* the link part's */
};

/* These give NULL for any other of Linux's interfaces. */
struct interface_view *interface_find(const struct interface_table *table, int ifindex);
const struct interface_view *interface_with_id(const struct interface_table *table, uint32_t id);

/* The next of a kind after `view`, or the first after NULL. */
const struct interface_view *interface_next(const struct interface_table *table,
                                            const struct interface_view *view,
                                            enum interface_kind kind);

/* What a VLAN or macvlan is on, a twin's bond, and the device of an interface's VRF. Or NULL. */
struct interface_view *interface_lower(const struct interface_table *table,
                                       const struct interface_view *view);
struct interface_view *interface_bond(const struct interface_table *table,
                                      const struct interface_view *view);
struct interface_view *interface_vrf(const struct interface_table *table,
                                     const struct interface_view *view);

/* The bond that an interface is, or is stacked on; or NULL. */
const struct interface_view *interface_bond_below(const struct interface_table *table,
                                                  const struct interface_view *view);

/* A port's twin, if that is a member of `bond`; or NULL. */
const struct interface_view *interface_member(const struct interface_table *table,
                                              const struct interface_view *bond, unsigned port);

/* Whether it has carrier, and any bond below it a member to send by. */
bool interface_can_send(const struct interface_table *table, const struct interface_view *view);

/* Whether Linux hands what `view` sends to this MAC to another macvlan, and not to the wire. */
bool interface_bridges_to(const struct interface_table *table, const struct interface_view *view,
                          const uint8_t mac[MAC_BYTES]);

/* The way out by an interface that is no VRF's device, to a neighbour that is not resolved. */
struct adjacency interface_adjacency(const struct interface_view *view);
