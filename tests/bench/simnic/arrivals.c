/*
 * Nothing runs between polls. Each poll works out from the clock what has arrived since the last,
 * so a program that sleeps or stalls loses what it would lose on a wire.
 */
#include <rte_cycles.h>

#include "queue.h"

static void follow_offer(struct rx_queue *queue, uint64_t now)
{
	volatile struct panel *panel = queue->place.panel;
	struct arrivals *arrivals = &queue->arrivals;
	struct offer offer;
	double hz;

	if (likely(arrivals->edition == panel->edition))
		return;
	arrivals->edition = panel->edition;
	offer = panel->offers[queue->place.port];
	hz = rte_get_tsc_hz();
	arrivals->packets_per_cycle = offer.pps == SATURATE ? 0 : offer.pps / hz / queue->siblings;
	arrivals->train = (offer.train + queue->siblings - 1) / queue->siblings;
	arrivals->period = offer.period_ns * hz / NS_PER_S;
	arrivals->start = now;
	arrivals->seen = 0;
}

/* The first period is silent, so that its train too finds the program at rest. */
static uint64_t due_by(const struct arrivals *arrivals, uint64_t now)
{
	uint64_t elapsed = now - arrivals->start, of_this_train;

	if (arrivals->period == 0)
		return elapsed * arrivals->packets_per_cycle;
	if (elapsed < arrivals->period || arrivals->packets_per_cycle == 0)
		return 0;
	of_this_train = (double)(elapsed % arrivals->period) * arrivals->packets_per_cycle;
	return (elapsed / arrivals->period - 1) * arrivals->train +
	       RTE_MIN(of_this_train, arrivals->train);
}

static uint64_t time_of(const struct arrivals *arrivals, uint64_t packet)
{
	uint64_t start = arrivals->start;

	if (arrivals->period != 0 && arrivals->train != 0) {
		start += (packet / arrivals->train + 1) * arrivals->period;
		packet %= arrivals->train;
	}
	return start + (uint64_t)((packet + 1) / arrivals->packets_per_cycle);
}

static void stamp(struct rx_queue *queue, uint32_t admitted, uint32_t taken)
{
	struct arrivals *arrivals = &queue->arrivals;
	uint32_t head = queue->ring.head;

	for (uint32_t i = 0; i < admitted; i++)
		arrivals->times[(head + arrivals->waiting + i) % RING_MAX] =
			time_of(arrivals, arrivals->seen + i);
	for (uint32_t i = 0; i < taken; i++) {
		uint32_t slot = (head + i) % RING_MAX;
		uint8_t *frame = rte_pktmbuf_mtod(queue->ring.slots[slot], uint8_t *);

		memcpy(frame + layout_of(frame_is_ipv6(frame)).timestamp, &arrivals->times[slot],
		       sizeof(uint64_t));
	}
}

uint32_t arrivals_take(struct rx_queue *queue, uint32_t most)
{
	struct arrivals *arrivals = &queue->arrivals;
	uint64_t now = rte_rdtsc(), fresh;
	uint32_t admitted, taken;

	follow_offer(queue, now);
	fresh = due_by(arrivals, now) - arrivals->seen;
	admitted = RTE_MIN(fresh, (uint64_t)queue->ring.size - arrivals->waiting);
	taken = RTE_MIN(most, arrivals->waiting + admitted);
	if (queue->place.panel->timestamps)
		stamp(queue, admitted, taken);
	queue->place.counters->missed += fresh - admitted;
	arrivals->seen += fresh;
	arrivals->waiting += admitted - taken;
	return taken;
}
