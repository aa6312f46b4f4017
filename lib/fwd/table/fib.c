#include "fwd/table/fib.h"

#include <sys/mman.h>

enum {
	/* The first tables get the quicker form. A thousand VRFs must stay small. */
	OTHER_ARRAYS_MAX = 32,
};

struct fib *fib_create(unsigned readers)
{
	struct fib *fib = mmap(NULL, sizeof(*fib), PROT_READ | PROT_WRITE,
	                       MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	if (fib == MAP_FAILED)
		return NULL;
	nexthop_table_init(&fib->nexthops, &fib->reclaim);
	fib->flow_fields[IPV4] = fib->flow_fields[IPV6] = FLOW_SOURCE | FLOW_DESTINATION;
	fib->recent_tuples = calloc(1, sizeof(*fib->recent_tuples));
	if (fib->recent_tuples == NULL ||
	    reclaim_init(&fib->reclaim, readers + CONTROL_READERS) != 0 ||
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
		free((void *)fib->rules[family]);
	}
	if (fib->reclaim.readers != NULL)
		reclaim_wait(&fib->reclaim);
	nexthop_table_destroy(&fib->nexthops);
	iface_table_destroy(&fib->ifaces);
	btree_pool_destroy(&fib->btree_pool);
	free(fib->recent_tuples);
	free(fib->connections);
	free(fib->own_addresses);
	free(fib->subnets);
	reclaim_destroy(&fib->reclaim);
	munmap(fib, sizeof(*fib));
}

void fib_set_rules(struct fib *fib, enum ip_family family, const struct route_rules *rules)
{
	reclaim_defer(&fib->reclaim, NULL, NULL,
	              (void *)atomic_exchange(&fib->rules[family], rules));
}

struct table *fib_add_table(struct fib *fib, enum ip_family family, uint32_t id)
{
	struct table_map *map = &fib->other_tables[family];
	const bool gets_array = id != TABLE_ID_LOCAL && map->arrays < OTHER_ARRAYS_MAX;
	const enum table_kind ipv4_kind = gets_array ? TABLE_IPV4_SPARSE : TABLE_IPV4;

	return table_map_add(map, id, family == IPV4 ? ipv4_kind : TABLE_IPV6, &fib->btree_pool);
}

static struct table *table_of(const struct fib *fib, enum ip_family family, uint32_t id)
{
	return id == TABLE_ID_MAIN ? (struct table *)&fib->tables[family]
	                           : table_map_find(&fib->other_tables[family], id);
}

/* Whether the filters of own addresses must have a prefix with this nexthop. */
static bool is_filtered(enum ip_family family, uint32_t id, uint16_t nexthop)
{
	return id == TABLE_ID_LOCAL ? nexthop != NEXTHOP_NONE
	                            : family == IPV4 && nexthop_is_own(nexthop);
}

static void count_in_filters(struct fib *fib, const struct ip_prefix *prefix, int step)
{
	const uint8_t *last_word = prefix->address.bytes + IP_ADDRESS_BYTES - sizeof(uint32_t);
	const struct ip_address last = ip_address_of(IPV4, last_word);
	const struct ip_prefix host = ip_host_prefix(&last);

	if (prefix->address.family == IPV4)
		own_sources_count(&fib->own_sources, prefix, step);
	else if (ip_prefix_is_host(prefix))
		own_sources_count(&fib->local_ipv6, &host, step);
	else
		fib->local_ipv6_ranges += step;
}

void fib_remove_table(struct fib *fib, enum ip_family family, uint32_t id)
{
	struct table *table = table_map_find(&fib->other_tables[family], id);
	struct ip_prefix prefix = {.address.family = family};

	if (table == NULL)
		return;
	table->is_whole = false;
	do {
		if (is_filtered(family, id, table_get(table, &prefix)))
			count_in_filters(fib, &prefix, -1);
	} while (table_next(table, &prefix));
	table_map_remove(&fib->other_tables[family], id);
}

uint16_t fib_get_in(const struct fib *fib, uint32_t id, const struct ip_prefix *prefix)
{
	return table_get(table_of(fib, prefix->address.family, id), prefix);
}

int fib_set_in(struct fib *fib, uint32_t id, const struct ip_prefix *prefix, uint16_t nexthop)
{
	const enum ip_family family = prefix->address.family;
	struct table *table = table_of(fib, family, id);
	const bool was_filtered = is_filtered(family, id, table_get(table, prefix));
	const int result = table_set(table, prefix, nexthop);

	if (is_filtered(family, id, nexthop) != was_filtered && table_get(table, prefix) == nexthop)
		count_in_filters(fib, prefix, was_filtered ? -1 : 1);
	return result;
}
