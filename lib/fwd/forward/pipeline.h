/*
 * The way of a slice of packets from the receive queue to their verdicts:
 *
 *   receive ▶ parse ▶ ingress ▶ route ▶ rewrite ▶ transmit
 *                                          └▶ exceptions ▶ services, Linux, or dropped
 *
 * The worker receives and transmits. Each stage between is a short loop over columns.h's table.
 */
#pragma once

#include "fwd/forward/stage_ingress.h"
#include "fwd/forward/stage_parse.h"
#include "fwd/forward/stage_rewrite.h"
#include "fwd/forward/stage_route.h"

/*
 * Gives every packet its verdict. Or returns false, having changed nothing, if more than
 * `tolerance` of them are of another shape, so that the caller can sort them first.
 */
static __rte_always_inline bool pipeline_run(const struct forwarder *forwarder,
                                             const struct iface *port, struct frames frames,
                                             size_t tolerance)
{
	const struct fib *fib = forwarder->fib;
	struct columns columns;

	if (!stage_parse(&columns, frames, fib, port, NULL, tolerance))
		return false;
	stage_ingress(&columns, frames, forwarder, port);
	stage_route(&columns, frames, fib);
	stage_rewrite(&columns, frames, forwarder, port);
	return true;
}
