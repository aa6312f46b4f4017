/* table_lookup() for a whole batch. */
#pragma once

#include "fwd/forward/vector/batch.h"
#include "fwd/table/table_column.h"

/* For the address at `offset` of each frame. */
static __rte_always_inline void look_up(struct lookups *lookups, const struct table *table,
                                        struct frames frames, unsigned offset)
{
	for (size_t done = 0; done < frames.count; done += COLUMN_LENGTH) {
		size_t count = RTE_MIN(frames.count - done, (size_t)COLUMN_LENGTH);
		column_t first, second, nexthops;
		void *addresses[COLUMN_LENGTH];

		for (size_t i = 0; i < count; i++) {
			uint8_t *address = frame_at(frames, done + i) + offset;

			addresses[i] = address;
			first[i] = read_word(address);
			second[i] = read_word(address + 4);
		}
		if (table->kind == TABLE_IPV6)
			table_lookup_ipv6(table,
			                  (struct ipv6_destinations){first, second, addresses, 0},
			                  nexthops, count);
		else
			table_lookup_ipv4(table, first, nexthops, count);
		for (size_t i = 0; i < count; i++)
			lookups->nexthops[done + i] = nexthops[i];
	}
}

/*
 * Before a run of look_up_shallow(). The spare indexes name an entry that is in use: a prefetch
 * cannot wake a page that is absent or marked idle, so it would search the page tables every time.
 */
static __rte_always_inline void begin_lookups(struct lookups *lookups, const struct table *table,
                                              size_t count)
{
	uint32_t in_use = lookups->indexes[0];

	for (size_t i = 0; i < AHEAD; i++)
		lookups->indexes[count + i] = in_use;
	for (size_t i = 0; i < AHEAD; i++)
		__builtin_prefetch((const void *)&table->array.nexthops[lookups->indexes[i]]);
}

/* May give NEXTHOP_DEEPER. `direct` is the table's, which the caller can keep in a register. */
static __rte_always_inline size_t look_up_shallow(const struct lookups *lookups,
                                                  const struct table *table,
                                                  const _Atomic uint16_t *direct, size_t i)
{
	size_t nexthop = atomic_load_explicit(&direct[lookups->indexes[i]], memory_order_acquire);

	__builtin_prefetch((const void *)&direct[lookups->indexes[i + AHEAD]]);
	return nexthop != NEXTHOP_NONE ? nexthop
	                               : table->array.short_nexthops[lookups->indexes[i] >> 16];
}
