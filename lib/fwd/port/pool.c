#include "fwd/port/pool.h"

#include <stdio.h>

#include <rte_errno.h>
#include <rte_ether.h>

#include "fwd/bounds.h"
#include "fwd/log.h"

enum {
	CACHE_SIZE = RTE_MEMPOOL_CACHE_MAX_SIZE,
	JUMBO_ROOM = 9 * 1024, /* NICs take buffer sizes in whole KiB */
	DRIVER_STASH = 2048,   /* what virtual drivers hold beyond their descriptors */
};

unsigned pool_mbufs_needed(unsigned descriptors, unsigned workers)
{
	return descriptors + workers * (BURST_MAX + 2 * CACHE_SIZE) + CACHE_SIZE + DRIVER_STASH;
}

static unsigned buffer_size(bool jumbo)
{
	return RTE_PKTMBUF_HEADROOM + (jumbo ? JUMBO_ROOM : RTE_MBUF_DEFAULT_DATAROOM);
}

size_t pool_bytes(unsigned mbufs, bool jumbo)
{
	/* The pool's own header and padding, and the entry in its ring. */
	size_t overhead = 4 * RTE_CACHE_LINE_SIZE + 2 * sizeof(void *);

	return mbufs * (sizeof(struct rte_mbuf) + buffer_size(jumbo) + overhead);
}

bool pool_is_jumbo(unsigned mtu)
{
	return RTE_ETHER_HDR_LEN + 2 * RTE_VLAN_HLEN + mtu + RTE_ETHER_CRC_LEN >
	       RTE_MBUF_DEFAULT_DATAROOM;
}

struct rte_mempool *pool_get(struct pool_set *set, unsigned node, unsigned mtu, struct error *error)
{
	bool jumbo = pool_is_jumbo(mtu);
	struct rte_mempool **pool = &set->pools[node][jumbo];
	size_t mebibytes = (pool_bytes(set->mbufs, jumbo) >> 20) + 1;
	char name[RTE_MEMPOOL_NAMESIZE];

	if (*pool != NULL)
		return *pool;
	snprintf(name, sizeof(name), "%s-%u", jumbo ? "jumbo" : "standard", node);
	*pool = rte_pktmbuf_pool_create(name, set->mbufs, CACHE_SIZE, 0, buffer_size(jumbo), node);
	if (*pool != NULL)
		return *pool;
	*pool = rte_pktmbuf_pool_create(name, set->mbufs, CACHE_SIZE, 0, buffer_size(jumbo),
	                                SOCKET_ID_ANY);
	error_format(error,
	             "NUMA node %u lacks %zu MiB for packet buffers\n"
	             "  set this mtu in the config file, and fwd --doctor says what to reserve",
	             node, mebibytes);
	if (*pool != NULL)
		log_warning("using another node's memory, which is slower: %s", error->text);
	return *pool;
}

void pool_set_count(const struct pool_set *set, unsigned *total, unsigned *in_use)
{
	*total = *in_use = 0;
	for (unsigned node = 0; node < RTE_MAX_NUMA_NODES; node++) {
		for (unsigned kind = 0; kind < 2; kind++) {
			if (set->pools[node][kind] == NULL)
				continue;
			*total += set->mbufs;
			*in_use += rte_mempool_in_use_count(set->pools[node][kind]);
		}
	}
}

void pool_set_free(struct pool_set *set)
{
	for (unsigned node = 0; node < RTE_MAX_NUMA_NODES; node++) {
		rte_mempool_free(set->pools[node][0]);
		rte_mempool_free(set->pools[node][1]);
	}
	*set = (struct pool_set){0};
}
