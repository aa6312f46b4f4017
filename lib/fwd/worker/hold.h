/*
 * Keeps a flow's packets in order when it moves to the fast path. Its first packets there are
 * copied into a queue, with their verdicts, until all that the worker had punted has been through
 * Linux and has left.
 *
 * A flow takes the open ticket. That is sealed at once if no other is, and the punt thread is then
 * asked for a flush. When it is done, all packets of the sealed ticket go at once, and their flows
 * are free. So no flow waits for more than two flushes, however many others come. A full queue or a
 * flush that takes too long costs only the order.
 */
#pragma once

#include "fwd/base/bounds.h"
#include "fwd/forward/forward.h"

enum hold_phase {
	HOLD_IDLE,
	HOLD_WANTED,   /* the open ticket has packets */
	HOLD_FLUSHING, /* the punt thread has been asked */
	HOLD_SENDING,  /* Linux's frames up to `ends` have yet to be transmitted */
};

struct hold {
	enum hold_phase phase;
	uint64_t deadline;
	uint32_t ends[PORTS_MAX];
};

struct worker;

/* Takes packets that have VERDICT_HELD. */
void hold_packets(struct worker *worker, unsigned from, struct rte_mbuf **packets, unsigned count);

/* Whether hold_step() has something to do now. */
bool hold_is_due(const struct worker *worker);

/* Between bursts, unless it is idle. Returns whether it needs another round at once. */
bool hold_step(struct worker *worker);
