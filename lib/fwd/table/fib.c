#include "fwd/table/fib.h"

#include <sys/mman.h>

struct fib *fib_create(unsigned readers)
{
	struct fib *fib = mmap(NULL, sizeof(*fib), PROT_READ | PROT_WRITE,
	                       MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	if (fib == MAP_FAILED)
		return NULL;
	nexthop_table_init(&fib->nexthops, &fib->reclaim);
	fib->flow_fields[IPV4] = fib->flow_fields[IPV6] = FLOW_SOURCE | FLOW_DESTINATION;
	if (reclaim_init(&fib->reclaim, readers + CONTROL_READERS) != 0 ||
	    iface_table_init(&fib->ifaces, readers, &fib->reclaim) != 0 ||
	    btree_pool_init(&fib->btree_pool, &fib->reclaim) != 0 ||
	    table_init(&fib->tables[IPV4], TABLE_IPV4_ARRAY, &fib->btree_pool) != 0 ||
	    table_init(&fib->tables[IPV6], TABLE_IPV6, &fib->btree_pool) != 0 ||
	    table_init(&fib->linkdown[IPV4].table, TABLE_IPV4, &fib->btree_pool) != 0 ||
	    table_init(&fib->linkdown[IPV6].table, TABLE_IPV6, &fib->btree_pool) != 0) {
		fib_destroy(fib);
		return NULL;
	}
	return fib;
}

void fib_destroy(struct fib *fib)
{
	if (fib == NULL)
		return;
	for (int family = 0; family < IP_FAMILIES; family++) {
		table_destroy(&fib->tables[family]);
		table_destroy(&fib->linkdown[family].table);
		table_map_clear(&fib->other_tables[family], &fib->reclaim);
	}
	if (fib->reclaim.readers != NULL)
		reclaim_wait(&fib->reclaim);
	nexthop_table_destroy(&fib->nexthops);
	iface_table_destroy(&fib->ifaces);
	btree_pool_destroy(&fib->btree_pool);
	free(fib->connections);
	free(fib->own_addresses);
	free(fib->subnets);
	reclaim_destroy(&fib->reclaim);
	munmap(fib, sizeof(*fib));
}

uint16_t fib_get(const struct fib *fib, const struct ip_prefix *prefix)
{
	return table_get(&fib->tables[prefix->address.family], prefix);
}

int fib_set(struct fib *fib, const struct ip_prefix *prefix, uint16_t nexthop)
{
	bool was_own = nexthop_is_own(fib_get(fib, prefix));
	int result = table_set(&fib->tables[prefix->address.family], prefix, nexthop);

	if (prefix->address.family == IPV4 && nexthop_is_own(nexthop) != was_own &&
	    fib_get(fib, prefix) == nexthop)
		own_sources_count(&fib->own_sources, prefix, was_own ? -1 : 1);
	return result;
}
