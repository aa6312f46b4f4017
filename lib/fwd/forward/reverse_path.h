/* rp_filter: whether the route back to a packet's source allows it to come in where it did. */
#pragma once

#include "fwd/packet/reason.h"
#include "fwd/table/fib.h"

static inline bool leaves_by(const struct adjacency *adjacency, const struct iface *iface)
{
	return (adjacency->port == iface->port) & (adjacency->vlan == iface->vlan) &
	       (adjacency->macvlan == iface->macvlan);
}

/* RFC 3704 2.2 and 2.4. `back` is the source's adjacency, and the filter is not off. */
static inline enum reason reverse_path_check(const struct adjacency *back, const struct iface *in)
{
	bool allowed = in->rp_filter == RP_FILTER_LOOSE;

	if (likely(adjacency_has_interface(back)))
		return (allowed | leaves_by(back, in)) ? REASON_NONE : DROP_RP_FILTER;
	if (back->kind == ADJACENCY_VRF)
		return allowed ? REASON_NONE : DROP_RP_FILTER;
	if (back->kind != ADJACENCY_GROUP)
		return back->kind == ADJACENCY_SLOW ? PUNT_SLOW_ROUTE : DROP_RP_FILTER;
	for (unsigned i = 0; !allowed && i < group_of(back)->count; i++)
		allowed = leaves_by(&group_of(back)->members[i].adjacency, in);
	return allowed ? REASON_NONE : DROP_RP_FILTER;
}
