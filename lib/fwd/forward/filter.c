/*
 * The firewall's stages for a slice of any size, and for a service's replies. This file is compiled
 * once for each instruction set, with FILTER_SLICE and FILTER_REPLIES as the names of its entry
 * points.
 */
#include "fwd/forward/filter_slice.h"
#include "fwd/forward/stage_output.h"

bool FILTER_SLICE(const struct forwarder *forwarder, const struct iface *port, struct slice slice,
                  struct shape shape, const struct firewall *firewall, size_t tolerance)
{
	return filter_slice(forwarder, port, slice, shape, firewall, tolerance);
}

uint64_t FILTER_REPLIES(const struct forwarder *forwarder, struct replies replies, uint64_t chosen,
                        enum ip_family family)
{
	const struct firewall *firewall = fib_firewall(forwarder->fib);
	struct filter_pass *pass = forwarder->pass;

	if (!firewall_filters(firewall, family) || !filters_replies(firewall, family))
		return chosen;
	pass->forwarder = forwarder;
	pass->slice = (struct slice){replies.packets, replies.verdicts, replies.count};
	begin_pass(pass, firewall, family);
	admit_replies(pass, replies.adjacencies, chosen);
	stage_output(pass, replies.vrf);
	stage_egress_hook(pass);
	give_members(pass);
	return settle_replies(pass);
}
