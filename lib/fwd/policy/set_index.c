/* The memory of an index of either kind: one block, with the root first. */
#include "fwd/policy/set_version.h"

struct set_index *set_index_allocate(size_t count, unsigned ways, unsigned word_count,
                                     size_t leaf_bytes)
{
	struct set_index plan = {.word_count = word_count}, *index;
	size_t level_bytes[SET_LEVELS_MAX];
	uint8_t *next;

	plan.bytes = RTE_CACHE_LINE_ROUNDUP(sizeof(plan)) + count * leaf_bytes;
	for (size_t entries = count; entries > 0; plan.level_count++) {
		size_t nodes = (entries + ways - 1) / ways;

		plan.entries[plan.level_count] = entries;
		level_bytes[plan.level_count] = nodes * word_count * RTE_CACHE_LINE_SIZE;
		plan.bytes += level_bytes[plan.level_count];
		entries = nodes > 1 ? nodes : 0;
	}
	index = set_block_allocate(plan.bytes);
	if (index == NULL)
		return NULL;
	next = (uint8_t *)index + RTE_CACHE_LINE_ROUNDUP(sizeof(plan));
	for (unsigned level = plan.level_count; level-- > 0; next += level_bytes[level])
		plan.levels[level] = (uint32_t *)next;
	plan.records = (uint32_t *)next;
	*index = plan;
	return index;
}
