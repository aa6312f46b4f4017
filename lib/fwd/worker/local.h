/*
 * Lets services of fwd's own take packets that are addressed to the router, and answer them.
 * Packets here begin at their IP header. An mbuf's `port` is its **origin**, which a reply must
 * repeat: the index of a port, and in the high byte the slot of the VRF (see service_vrf.h).
 */
#pragma once

#include <rte_mbuf.h>

#include "fwd/forward/forward.h"
#include "fwd/table/flow_tuple.h"
#include "fwd/worker/service_vrf.h"

struct worker;

enum {
	LOCAL_OFFER_MAX = 64 /* packets in one call */
};

/* These run on the workers. Times are nanoseconds on a clock that all workers share. */
struct local_service {
	void *context;

	/*
	 * Is offered what would be punted as `local`, in single segments with sound IP headers. It
	 * moves the packets that it does not take to the front, unchanged, and returns how many
	 * those are. An mbuf has L4_CKSUM_GOOD only if its NIC can be believed.
	 */
	unsigned (*take)(void *context, unsigned worker, struct rte_mbuf **packets, unsigned count,
	                 uint64_t now);

	/* Called each round. Returns whether it had work. */
	bool (*poll)(void *context, unsigned worker, uint64_t now);

	/* Asked before each sleep, with the worker's bell armed: when `poll` is next needed. */
	uint64_t (*deadline)(void *context, unsigned worker);

	/* Tells the firewall what `take` would make of a packet. */
	claim_function *claim;

	struct service_vrfs *vrfs; /* or NULL, if all is in the main VRF */
};

/* Offers a service the frames for the router that came in by `port`. Returns how many are left. */
unsigned local_offer(struct worker *worker, unsigned port, struct rte_mbuf **frames,
                     unsigned count);

/*
 * Routes single-segment packets out, from within one of the service's calls. Linux sends those for
 * which only it knows, or can find, the way.
 * From `take` this enters dispatch_slice() a second time, but no deeper: a reply is never `local`.
 */
void local_send(struct worker *worker, struct rte_mbuf **packets, unsigned count);

/* Those of a reply's route. The MTU is always set: by the port, if the way out is not known. */
struct route_metrics local_metrics(const struct worker *worker, const struct flow_tuple *reply,
                                   unsigned origin);
