/* The interfaces by which the fast path can send: the twins, and the VLANs on them. */
#pragma once

#include <stdlib.h>

#include "fwd/mirror/cause/interface.h"
#include "fwd/table/iface.h"

/* A twin, or a VLAN on one, as Linux has it. */
struct interface_view {
	struct link link;
	struct interface_hooks hooks;

	/* Why transit must go through Linux, if it comes in by this interface or leaves by it. */
	struct cause slow_causes[IP_FAMILIES], slow_egress;
	struct cause bypassed;              /* would be among them, but for `bypass = tc` */
	struct cause unserved[IP_FAMILIES]; /* why no service may take what comes in by it */

	struct iface iface; /* all this, as workers need it */
};

struct interface_table {
	struct interface_view *sorted; /* by ifindex */
	size_t count;
};

/* `ifindex` points to one. */
static inline int interface_compare_index(const void *ifindex, const void *view)
{
	int one = *(const int *)ifindex,
	    other = ((const struct interface_view *)view)->link.ifindex;

	return (one > other) - (one < other);
}

static inline int interface_compare(const void *a, const void *b)
{
	return interface_compare_index(&((const struct interface_view *)a)->link.ifindex, b);
}

/* NULL for any other of Linux's interfaces. */
static inline struct interface_view *interface_find(const struct interface_table *table,
                                                    int ifindex)
{
	return table->count > 0 ? bsearch(&ifindex, table->sorted, table->count,
	                                  sizeof(*table->sorted), interface_compare_index)
	                        : NULL;
}
