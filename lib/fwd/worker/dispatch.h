/* Sends packets to their verdicts: a port, Linux, or the pool. Each is counted exactly once. */
#pragma once

#include "fwd/worker/worker.h"

enum {
	DISPATCH_SLICE = 64 /* packets sorted at a time, one to a bit */
};

/*
 * For packets that came in by port `from`.
 * `verdicts` must be readable to the end of its last slice.
 */
void dispatch(struct worker *worker, unsigned from, struct rte_mbuf **packets,
              const verdict_t *verdicts, unsigned count);

/* Transmits some of the frames that Linux has left for `port`. */
void dispatch_from_linux(struct worker *worker, unsigned port);
