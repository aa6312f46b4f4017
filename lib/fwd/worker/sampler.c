#include "fwd/worker/sampler.h"

#include "fwd/packet/headers.h"

enum {
	LINE = RTE_CACHE_LINE_SIZE
};

static struct sample *slot_at(const struct sampler *sampler, uint32_t position)
{
	return &sampler->ring->slots[position % SAMPLE_RING_SLOTS];
}

/* Evenly from 0 to 2 * (rate - 1), so that no pattern in the traffic keeps step with it. */
static uint32_t draw_skip(struct sampler *sampler, uint32_t rate)
{
	/* Knuth's linear congruential generator, whose upper half is the random one. */
	sampler->random = sampler->random * UINT64_C(6364136223846793005) + 1;
	return (sampler->random >> 32) * (2 * rate - 1) >> 32;
}

/* It reads the control thread's cache line only if the answer may be yes. */
static bool holds_at_least(struct sampler *sampler, uint32_t count)
{
	const uint32_t next = sampler->written + sampler->pending;

	if (next - sampler->read >= count)
		sampler->read = atomic_load_explicit(&sampler->ring->read, memory_order_acquire);
	return next - sampler->read >= count;
}

/* Copies whole cache lines, as every buffer has that much room past a short frame. */
static void copy_arrival(struct sample *sample, struct rte_mbuf *packet)
{
	const uint8_t *frame = rte_pktmbuf_mtod(packet, const uint8_t *);

	sample->packet = packet;
	sample->length = RTE_MIN(packet->pkt_len, (uint32_t)UINT16_MAX);
	sample->header_length = RTE_MIN(packet->data_len, (uint16_t)SAMPLE_HEADER_BYTES);
	memcpy(sample->header, frame, LINE);
	if (packet->data_len > LINE)
		memcpy(sample->header + LINE, frame + LINE, SAMPLE_HEADER_BYTES - LINE);
}

void sampler_take(struct sampler *sampler, struct sample_countdown *countdown, uint32_t rate,
                  unsigned port, const struct burst *burst)
{
	uint32_t position = countdown->rate == rate ? countdown->skip : draw_skip(sampler, rate);

	for (; position < burst->count; position += 1 + draw_skip(sampler, rate)) {
		struct sample *sample = slot_at(sampler, sampler->written + sampler->pending);

		if (unlikely(holds_at_least(sampler, SAMPLE_RING_SLOTS))) {
			counter_add(&sampler->ring->lost[port], 1);
			continue;
		}
		sampler->pending++;
		sample->rate = rate;
		sample->port = port;
		sample->position = position;
		copy_arrival(sample, burst->packets[position]);
	}
	*countdown = (struct sample_countdown){rate, position - burst->count};
}

/* The pipeline may have regrouped the burst. */
static unsigned position_now(const struct sample *sample, const struct burst *burst)
{
	unsigned position = 0;

	if (likely(burst->packets[sample->position] == sample->packet))
		return sample->position;
	while (burst->packets[position] != sample->packet)
		position++;
	return position;
}

static void copy_departure(struct sample *sample)
{
	const uint8_t *frame = rte_pktmbuf_mtod(sample->packet, const uint8_t *);

	memcpy(sample->ethernet, frame, sizeof(sample->ethernet));
	frame += frame_is_tagged(frame) ? TAG_BYTES : 0;
	sample->family = read_be16(frame + FRAME_TYPE) == RTE_ETHER_TYPE_IPV4 ? IPV4 : IPV6;
	memcpy(sample->destination, frame + destination_offset(sample->family), IP_ADDRESS_BYTES);
}

void sampler_note_verdicts(struct sampler *sampler, const struct burst *burst)
{
	for (uint32_t i = 0; i < sampler->pending; i++) {
		struct sample *sample = slot_at(sampler, sampler->written + i);

		sample->verdict = burst->verdicts[position_now(sample, burst)];
		if (unlikely(sample->verdict == VERDICT_HELD))
			sample->verdict = held_note(sample->packet)->verdict;
		if (verdict_is_port(sample->verdict))
			copy_departure(sample);
	}
}

/*
 * Whether a packet with this verdict can still be dropped for `reason`. If not, a service has taken
 * it, and its buffer now holds a reply.
 */
static bool may_end_as(verdict_t verdict, enum reason reason)
{
	if (verdict_is_port(verdict))
		return true;
	return !reason_is_drop(reason_of_verdict(verdict)) &&
	       reason == punt_classes[reasons[reason_of_verdict(verdict)].class].excess;
}

void sampler_note_drops(struct sampler *sampler, enum reason reason,
                        struct rte_mbuf *const *packets, unsigned count)
{
	for (uint32_t i = 0; i < sampler->pending; i++) {
		struct sample *sample = slot_at(sampler, sampler->written + i);

		if (!may_end_as(sample->verdict, reason))
			continue;
		for (unsigned at = 0; at < count; at++) {
			if (packets[at] == sample->packet)
				sample->verdict = verdict_of_reason(reason);
		}
	}
}

__attribute__((target("prfchw"))) void sampler_publish(struct sampler *sampler,
                                                       struct doorbell *bell)
{
	const struct sample *next;

	sampler->written += sampler->pending;
	sampler->pending = 0;
	atomic_store_explicit(&sampler->ring->written, sampler->written, memory_order_release);
	if (unlikely(holds_at_least(sampler, SAMPLE_BACKLOG)))
		doorbell_ring(bell);
	/* Claim the next slot now: the control thread read it last, and a store would wait. */
	next = slot_at(sampler, sampler->written);
	for (size_t offset = 0; offset < sizeof(*next); offset += LINE)
		__builtin_prefetch((const uint8_t *)next + offset, 1);
}

void sample_ring_drain(struct sample_ring *ring, void (*visit)(const struct sample *, void *),
                       void *context)
{
	const uint32_t written = atomic_load_explicit(&ring->written, memory_order_acquire);

	for (uint32_t at = ring->read; at != written; at++)
		visit(&ring->slots[at % SAMPLE_RING_SLOTS], context);
	atomic_store_explicit(&ring->read, written, memory_order_release);
}
