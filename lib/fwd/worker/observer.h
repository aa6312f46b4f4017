/* Shows packets to a capture. Without one, it costs a predicted branch for each burst. */
#pragma once

#include <stdatomic.h>

#include <rte_mbuf.h>

#include "fwd/packet/reason.h"

/* Where packets are. A punt or a drop has the port under which it is counted. */
struct capture_point {
	_Alignas(4) uint8_t port; /* so that it is put together in a register */
	uint8_t reason;           /* REASON_NONE: they have just arrived, unless `leaving` */
	bool leaving;             /* they are about to be handed to the port */
};

/* It is published in live_settings, and must outlast a grace period once it is withdrawn. */
struct observer {
	/* Runs on the workers, so it must not wait. Packets begin at their Ethernet header. */
	void (*see)(struct observer *observer, unsigned worker, struct capture_point point,
	            struct rte_mbuf *const *packets, unsigned count);
};

static inline void observe(struct observer *_Atomic const *published, unsigned worker,
                           struct capture_point point, struct rte_mbuf *const *packets,
                           unsigned count)
{
	struct observer *observer = atomic_load_explicit(published, memory_order_acquire);

	if (unlikely(observer != NULL))
		observer->see(observer, worker, point, packets, count);
}
