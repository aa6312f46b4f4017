/* Where workers and the punt thread leave frames for each other. */
#pragma once

#include "fwd/base/bounds.h"
#include "fwd/base/doorbell.h"
#include "fwd/packet/reason.h"
#include "fwd/punt/frame_queue.h"
#include "fwd/punt/policer.h"

/* Runs of CLASS_CONNECTION's frames, as a bulk transfer to a socket brings them. */
enum {
	BULK_FRAMES_MIN = 16,  /* in one burst or write, to count as bulk */
	BULK_FRAMES_MAX = 512, /* in one turn; merged, they cost about as much as 128 single ones */
};

/*
 * A worker raises `asked`. The punt thread copies that to `done` once Linux has had all that the
 * worker had punted, and what Linux sent for it is in `from_linux`.
 */
struct punt_flush {
	_Alignas(64) _Atomic uint32_t asked;
	_Atomic uint32_t done;
	struct doorbell *bell; /* the worker's */
};

/* How far a queue's frames have been transmitted. */
struct sent_position {
	_Alignas(64) _Atomic uint32_t position;
};

struct punt_exchange {
	unsigned workers, ports;

	struct policer policers[PORTS_MAX][PUNT_CLASSES];
	struct frame_queue to_linux[WORKERS_MAX][PUNT_CLASSES];
	struct large_queue_space connection_spaces[WORKERS_MAX];
	struct doorbell punt_bell;

	struct frame_queue from_linux[PORTS_MAX];
	struct doorbell *sender_bells[PORTS_MAX]; /* of the worker that empties each */
	struct sent_position sent[PORTS_MAX];

	struct punt_flush flushes[WORKERS_MAX];
	struct frame_queue held[WORKERS_MAX][2]; /* each worker's own, by ticket */
};

/* Only the queues of those workers and ports cost memory. Returns NULL, with errno, on failure. */
struct punt_exchange *punt_exchange_create(unsigned workers, unsigned ports,
                                           const uint32_t rates[PUNT_CLASSES],
                                           uint64_t ticks_per_second);
void punt_exchange_destroy(struct punt_exchange *exchange);

/* For each port. Workers may be running. */
void punt_exchange_set_rate(struct punt_exchange *exchange, enum punt_class class, uint32_t rate,
                            uint64_t ticks_per_second);
