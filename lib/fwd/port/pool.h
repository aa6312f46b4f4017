/*
 * The mbuf pools: on each NUMA node, one of each kind, made when first needed.
 * A buffer always holds a whole frame, so no port needs to transmit a chain, and
 * drivers keep their vector code. Each pool can fill every ring at once, so it cannot run dry.
 */
#pragma once

#include <rte_mbuf.h>

#include "fwd/base/error.h"

enum pool_kind {
	POOL_STANDARD,
	POOL_JUMBO,
	POOL_PAGES, /* for AF_XDP: one stretch of memory, and no buffer across two pages */
	POOL_KINDS
};

struct pool_set {
	unsigned mbufs; /* in each pool */
	struct rte_mempool *_Atomic pools[RTE_MAX_NUMA_NODES][POOL_KINDS];
};

/* The mbufs that one pool needs, given the descriptors of all receive and transmit rings. */
unsigned pool_mbufs_needed(unsigned descriptors, unsigned workers);

/* The part of those that must be left once the receive rings are full. */
unsigned pool_mbufs_in_flight(unsigned tx_descriptors, unsigned workers);

/* The memory of such a pool. */
size_t pool_bytes(unsigned mbufs, enum pool_kind kind);

/* For a DPDK port. */
enum pool_kind pool_kind_for(unsigned mtu);

/* The pool for a port on `node`; for any thread. Returns NULL and an error if memory is short. */
struct rte_mempool *pool_get(struct pool_set *set, unsigned node, enum pool_kind kind,
                             struct error *error);

void pool_set_count(const struct pool_set *set, unsigned *total, unsigned *in_use);
void pool_set_free(struct pool_set *set);
