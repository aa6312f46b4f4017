/* Where workers and the punt thread leave frames for each other. */
#pragma once

#include "fwd/base/bounds.h"
#include "fwd/base/doorbell.h"
#include "fwd/packet/reason.h"
#include "fwd/punt/frame_queue.h"
#include "fwd/punt/policer.h"

struct punt_exchange {
	unsigned workers, ports;

	struct policer policers[PORTS_MAX][PUNT_CLASSES];
	struct frame_queue to_linux[WORKERS_MAX][PUNT_CLASSES];
	struct doorbell punt_bell;

	struct frame_queue from_linux[PORTS_MAX];
	struct doorbell *sender_bells[PORTS_MAX]; /* of the worker that empties each */
};

/* Queues cost memory only once used. Returns NULL, with errno, on failure. */
struct punt_exchange *punt_exchange_create(unsigned workers, unsigned ports,
                                           const uint32_t rates[PUNT_CLASSES],
                                           uint64_t ticks_per_second);
void punt_exchange_destroy(struct punt_exchange *exchange);
