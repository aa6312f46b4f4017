/* Sends packets to their verdicts: a port, Linux, or the pool. Each is counted exactly once. */
#pragma once

#include "fwd/worker/worker.h"

enum {
	DISPATCH_SLICE = 64 /* packets sorted at a time, one to a bit */
};

/*
 * For 1 to DISPATCH_SLICE packets that came in by port `from`. `verdicts` must be readable to the
 * end of the slice.
 */
void dispatch_slice(struct worker *worker, unsigned from, struct rte_mbuf **packets,
                    const verdict_t *verdicts, unsigned count);

static inline void dispatch_burst(struct worker *worker, unsigned from, struct burst *burst)
{
	for (unsigned first = 0; first < burst->count; first += DISPATCH_SLICE)
		dispatch_slice(worker, from, &burst->packets[first], &burst->verdicts[first],
		               RTE_MIN(burst->count - first, (unsigned)DISPATCH_SLICE));
}

/* Ends a round that has `bulk.frames`: wakes the punt thread if the round added none. */
void dispatch_follow_bulk(struct worker *worker);

/* Transmits some of the frames that Linux has left for `port`. */
void dispatch_from_linux(struct worker *worker, unsigned port);

/* Sends or punts a held frame, which has the port that it came by, and its verdict for a reason. */
void dispatch_copy(struct worker *worker, const struct queued_frame *frame);
