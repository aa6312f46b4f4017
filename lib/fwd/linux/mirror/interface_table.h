/* The interfaces by which the fast path can send: the twins, and the VLANs on them. */
#pragma once

#include <stdlib.h>

#include "fwd/linux/mirror/mirror.h"

struct interface_table {
	struct interface_view *sorted; /* by ifindex */
	size_t count;
};

static inline int interface_compare(const void *a, const void *b)
{
	int one = ((const struct interface_view *)a)->link.ifindex,
	    other = ((const struct interface_view *)b)->link.ifindex;

	return (one > other) - (one < other);
}

/* NULL for any other of Linux's interfaces. */
static inline const struct interface_view *interface_find(const struct interface_table *table,
                                                          int ifindex)
{
	struct interface_view wanted = {.link.ifindex = ifindex};

	return table->count > 0 ? bsearch(&wanted, table->sorted, table->count, sizeof(wanted),
	                                  interface_compare)
	                        : NULL;
}
