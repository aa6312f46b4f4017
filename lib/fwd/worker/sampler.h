/*
 * Takes packets at random intervals from those that arrive, for sFlow and the top talkers.
 *
 * Each receive queue counts down to its next sample, a burst at a time. A burst that has one goes
 * through three more calls: the frame is copied before the pipeline can rewrite it, its verdict is
 * noted after, and the control thread gets it once dispatch has had its chance to drop the packet.
 */
#pragma once

#include "fwd/base/doorbell.h"
#include "fwd/forward/forward.h"

enum {
	SAMPLE_HEADER_BYTES = 128,
	SAMPLE_RING_SLOTS = 2048,
	SAMPLE_BACKLOG =
		SAMPLE_RING_SLOTS / 4, /* so many do not wait for the control loop's next turn */
	SAMPLE_RATE_MAX = 1 << 30,
};

struct sample {
	uint32_t rate;   /* it stands for this many packets */
	uint16_t length; /* of the whole frame, without its checksum */
	uint8_t header_length;
	uint8_t port; /* that it came by */
	verdict_t verdict;

	/* Of a forwarded packet, as it left: the MACs and any tag, and its IP destination. */
	uint8_t ethernet[16];
	uint8_t destination[IP_ADDRESS_BYTES];
	uint8_t family;

	/* The worker's own, until the sample is published. */
	uint16_t position; /* in the burst, on arrival */
	struct rte_mbuf *packet;

	_Alignas(RTE_CACHE_LINE_SIZE) uint8_t header[SAMPLE_HEADER_BYTES]; /* as it arrived */
};

/* From one worker to the control thread. Zeroed, it is empty. */
struct sample_ring {
	_Alignas(RTE_CACHE_LINE_SIZE) _Atomic uint32_t written;
	_Alignas(RTE_CACHE_LINE_SIZE) _Atomic uint32_t read;
	_Alignas(RTE_CACHE_LINE_SIZE) counter_t lost[PORTS_MAX]; /* samples that found it full */
	struct sample slots[SAMPLE_RING_SLOTS];
};

/* The control thread's orders. It sets `rings`, one for each worker, and `bell` before any rate. */
struct sample_settings {
	struct sample_ring *rings;
	struct doorbell *bell;
	_Atomic uint32_t rates[PORTS_MAX]; /* one packet in this many, or 0 for none */
};

/* Of one receive queue. Starts zeroed. */
struct sample_countdown {
	uint32_t rate; /* for which `skip` was drawn */
	uint32_t skip; /* packets to let by before the next sample */
};

/* Of one worker. */
struct sampler {
	struct sample_ring *ring;
	uint32_t written; /* as the ring has it, and then the `pending` samples of this burst */
	uint32_t pending;
	uint32_t read; /* as the ring had it when last looked at */
	uint64_t random;
};

/* Counts a burst off, unless it needs sampler_take(). `rate` is not 0. */
static inline bool sample_is_due(struct sample_countdown *countdown, uint32_t rate, unsigned count)
{
	if (unlikely(countdown->skip < count || countdown->rate != rate))
		return true;
	countdown->skip -= count;
	return false;
}

/* Before the burst, which came by `port`, is forwarded. */
void sampler_take(struct sampler *sampler, struct sample_countdown *countdown, uint32_t rate,
                  unsigned port, const struct burst *burst);

/* After it is forwarded, and before it is dispatched. */
void sampler_note_verdicts(struct sampler *sampler, const struct burst *burst);

/* While it is dispatched, for packets that are dropped. */
void sampler_note_drops(struct sampler *sampler, enum reason reason,
                        struct rte_mbuf *const *packets, unsigned count);

/* After it is dispatched. It rings the bell if SAMPLE_BACKLOG samples are waiting. */
void sampler_publish(struct sampler *sampler, struct doorbell *bell);

/* For the control thread: passes each sample that is waiting to `visit`, and frees its slot. */
void sample_ring_drain(struct sample_ring *ring, void (*visit)(const struct sample *, void *),
                       void *context);
