#include "fwd/port/pool.h"

#include <pthread.h>
#include <stdio.h>

#include <rte_errno.h>
#include <rte_ether.h>
#include <rte_mbuf_pool_ops.h>

#include "fwd/base/bounds.h"
#include "fwd/base/log.h"

enum {
	CACHE_SIZE = RTE_MEMPOOL_CACHE_MAX_SIZE,
	PAGE = 4096,
	JUMBO_ROOM = 9 * 1024, /* NICs take buffer sizes in whole KiB */
	DRIVER_STASH = 2048,   /* what virtual drivers hold beyond their descriptors */
};

unsigned pool_mbufs_in_flight(unsigned tx_descriptors, unsigned workers)
{
	return tx_descriptors + workers * (BURST_MAX + 2 * CACHE_SIZE);
}

unsigned pool_mbufs_needed(unsigned descriptors, unsigned workers)
{
	return pool_mbufs_in_flight(descriptors, workers) + CACHE_SIZE + DRIVER_STASH;
}

static unsigned buffer_size(enum pool_kind kind)
{
	if (kind == POOL_PAGES)
		return PAGE - RTE_CACHE_LINE_ROUNDUP(sizeof(struct rte_mempool_objhdr)) -
		       sizeof(struct rte_mbuf);
	return RTE_PKTMBUF_HEADROOM + (kind == POOL_JUMBO ? JUMBO_ROOM : RTE_MBUF_DEFAULT_DATAROOM);
}

size_t pool_bytes(unsigned mbufs, enum pool_kind kind)
{
	/* The pool's own header and padding, and the entry in its ring. */
	size_t overhead = 4 * RTE_CACHE_LINE_SIZE + 2 * sizeof(void *);

	return mbufs * (sizeof(struct rte_mbuf) + buffer_size(kind) + overhead);
}

enum pool_kind pool_kind_for(unsigned mtu)
{
	unsigned frame = RTE_ETHER_HDR_LEN + 2 * RTE_VLAN_HLEN + mtu + RTE_ETHER_CRC_LEN;

	return frame > RTE_MBUF_DEFAULT_DATAROOM ? POOL_JUMBO : POOL_STANDARD;
}

/* One mbuf to a page. Their zone lasts until the EAL ends. */
static struct rte_mempool *create_pages(const char *name, unsigned mbufs, int node)
{
	const struct rte_memzone *zone =
		rte_memzone_reserve_aligned(name, (size_t)mbufs * PAGE, node, 0, PAGE);
	struct rte_mempool *pool =
		zone == NULL
			? NULL
			: rte_mempool_create_empty(
				  name, mbufs, sizeof(struct rte_mbuf) + buffer_size(POOL_PAGES),
				  CACHE_SIZE, sizeof(struct rte_pktmbuf_pool_private), node,
				  RTE_MEMPOOL_F_NO_SPREAD);

	if (pool != NULL &&
	    rte_mempool_set_ops_byname(pool, rte_mbuf_best_mempool_ops(), NULL) == 0 &&
	    rte_mempool_populate_virt(pool, zone->addr, zone->len, PAGE, NULL, NULL) ==
	            (int)mbufs) {
		rte_pktmbuf_pool_init(pool, NULL);
		rte_mempool_obj_iter(pool, rte_pktmbuf_init, NULL);
		return pool;
	}
	rte_mempool_free(pool);
	rte_memzone_free(zone);
	return NULL;
}

static struct rte_mempool *create(const char *name, unsigned mbufs, enum pool_kind kind, int node)
{
	if (kind == POOL_PAGES)
		return create_pages(name, mbufs, node);
	return rte_pktmbuf_pool_create(name, mbufs, CACHE_SIZE, 0, buffer_size(kind), node);
}

static struct rte_mempool *find_or_create(struct pool_set *set, unsigned node, enum pool_kind kind,
                                          struct error *error)
{
	static const char *const names[POOL_KINDS] = {"standard", "jumbo", "pages"};
	struct rte_mempool *_Atomic *pool = &set->pools[node][kind];
	size_t mebibytes = (pool_bytes(set->mbufs, kind) >> 20) + 1;
	char name[RTE_MEMPOOL_NAMESIZE];

	if (*pool != NULL)
		return *pool;
	snprintf(name, sizeof(name), "%s-%u", names[kind], node);
	*pool = create(name, set->mbufs, kind, (int)node);
	if (*pool != NULL)
		return *pool;
	*pool = create(name, set->mbufs, kind, SOCKET_ID_ANY);
	error_format(error,
	             "NUMA node %u lacks %zu MiB for packet buffers\n"
	             "  set this mtu in the config file, and fwd --doctor says what to reserve",
	             node, mebibytes);
	if (*pool != NULL)
		log_warning("using another node's memory, which is slower: %s", error->text);
	return *pool;
}

struct rte_mempool *pool_get(struct pool_set *set, unsigned node, enum pool_kind kind,
                             struct error *error)
{
	static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
	struct rte_mempool *pool;

	pthread_mutex_lock(&lock);
	pool = find_or_create(set, node, kind, error);
	pthread_mutex_unlock(&lock);
	return pool;
}

void pool_set_count(const struct pool_set *set, unsigned *total, unsigned *in_use)
{
	*total = *in_use = 0;
	for (unsigned node = 0; node < RTE_MAX_NUMA_NODES; node++) {
		for (unsigned kind = 0; kind < POOL_KINDS; kind++) {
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
		for (unsigned kind = 0; kind < POOL_KINDS; kind++)
			rte_mempool_free(set->pools[node][kind]);
	}
	*set = (struct pool_set){0};
}
