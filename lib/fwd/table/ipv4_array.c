#include "fwd/table/ipv4_array.h"

#include <errno.h>
#include <linux/mman.h>
#include <sys/mman.h>

enum {
	NEXTHOPS_BYTES = IPV4_ARRAY_SLOTS * sizeof(uint16_t),
	LEVELS_BYTES = IPV4_ARRAY_SLOTS * sizeof(uint32_t),
};

int ipv4_array_init(struct ipv4_array *array, bool has_huge_pages)
{
	uint8_t *both =
		sparse_map(NEXTHOPS_BYTES + LEVELS_BYTES, PROT_READ | PROT_WRITE, MADV_NOHUGEPAGE);

	if (both == NULL)
		return -ENOMEM;
	/* Small pages are all mapped to the zero page now, or workers would fault on each. */
	madvise(both, NEXTHOPS_BYTES, has_huge_pages ? MADV_HUGEPAGE : MADV_POPULATE_READ);
	array->has_huge_pages = has_huge_pages;
	array->nexthops = (void *)both;
	array->levels = (void *)(both + NEXTHOPS_BYTES);
	return 0;
}

void ipv4_array_take_huge_pages(struct ipv4_array *array)
{
	if (array->has_huge_pages)
		return;
	array->has_huge_pages = true;
	madvise((void *)array->nexthops, NEXTHOPS_BYTES, MADV_HUGEPAGE);
	madvise((void *)array->nexthops, NEXTHOPS_BYTES, MADV_COLLAPSE);
}

static void unmap(__rte_unused void *owner, void *both)
{
	munmap(both, NEXTHOPS_BYTES + LEVELS_BYTES);
}

void ipv4_array_destroy(struct ipv4_array *array, struct reclaim *reclaim)
{
	if (array->nexthops != NULL)
		reclaim_defer(reclaim, unmap, NULL, (void *)array->nexthops);
}

static void publish(struct ipv4_array *array, uint32_t slot, uint32_t entry)
{
	uint16_t old = atomic_load_explicit(&array->nexthops[slot], memory_order_relaxed);
	uint16_t nexthop = btree_is_node(entry) ? NEXTHOP_DEEPER : entry;

	/* A worker that has read NEXTHOP_DEEPER may come to `levels` after the nodes are gone. */
	if (old == NEXTHOP_DEEPER || nexthop == NEXTHOP_DEEPER)
		atomic_store_explicit(&array->levels[slot], entry, memory_order_release);
	if (old != nexthop)
		atomic_store_explicit(&array->nexthops[slot], nexthop, memory_order_release);
}

/*
 * Writes the slots under `count` values of the next byte of a branch at depth 1 or 2. `first` is
 * the address up to and including the first of those bytes.
 */
static void spread(struct ipv4_array *array, struct btree_set *set, const struct branch *branch,
                   unsigned depth, uint16_t inherited, uint32_t first, unsigned count)
{
	static const struct branch empty;
	unsigned at = branch_children(branch, first & 0xff);
	uint16_t nexthops[BRANCH_BYTES];

	branch_paint(branch, inherited, first & 0xff, (first & 0xff) + count, nexthops);
	for (uint32_t index = first; index < first + count; index++) {
		const struct branch *child = branch_take_child(branch, index & 0xff, &at);
		uint16_t nexthop = nexthops[index & 0xff];

		if (depth + 1 < IPV4_ARRAY_BYTES)
			spread(array, set, child ?: &empty, depth + 1, nexthop, index << 8,
			       BRANCH_BYTES);
		else
			publish(array, index,
			        child != NULL ? btree_set_cover(set, child->compiled, nexthop)
			                      : nexthop);
	}
}

static void update_short_nexthops(struct ipv4_array *array, struct btree_set *set,
                                  const struct prefix_tree *tree)
{
	uint16_t nexthops[BRANCH_BYTES];

	branch_paint(&tree->root, tree->everything.number, 0, BRANCH_BYTES, nexthops);
	btree_begin_cover_change(set);
	for (unsigned byte = 0; byte < BRANCH_BYTES; byte++)
		atomic_store_explicit(&array->short_nexthops[byte], nexthops[byte],
		                      memory_order_release);
}

int ipv4_array_update(struct ipv4_array *array, struct btree_set *set, struct prefix_tree *tree,
                      const struct ip_prefix *prefix)
{
	const uint8_t *bytes = prefix->address.bytes;
	uint32_t slot = ipv4_array_slot(bytes);
	struct branch *second, *third;
	uint16_t inherited[BRANCH_BYTES];
	int result = 0;

	if (prefix->length <= 8) {
		update_short_nexthops(array, set, tree);
		return 0;
	}
	second = branch_child(&tree->root, bytes[0]);
	if (prefix->length <= 16) {
		spread(array, set, second, 1, NEXTHOP_NONE, slot >> 8, 1u << (16 - prefix->length));
		return 0;
	}
	third = branch_child(second, bytes[1]);
	if (prefix->length > 24)
		result = trie_compile_level(set, branch_child(third, bytes[2]), 8, bytes[3],
		                            bytes[3] + (1u << (32 - prefix->length)) - 1);
	branch_paint(second, NEXTHOP_NONE, bytes[1], bytes[1] + 1, inherited);
	spread(array, set, third, 2, inherited[bytes[1]], slot,
	       prefix->length < 24 ? 1u << (24 - prefix->length) : 1);
	return result;
}

static int compile_last_bytes(struct btree_set *set, struct branch *branch, unsigned depth)
{
	int result = 0;

	if (depth == IPV4_ARRAY_BYTES)
		return trie_compile_level(set, branch, 8, 0, BRANCH_BYTES - 1);
	for (unsigned at = branch_children(branch, 0); at < branch->count; at++)
		result = compile_last_bytes(set, branch->values[at].pointer, depth + 1) ?: result;
	return result;
}

int ipv4_array_rebuild(struct ipv4_array *array, struct btree_set *set, struct prefix_tree *tree)
{
	int result = compile_last_bytes(set, &tree->root, 0);

	update_short_nexthops(array, set, tree);
	for (unsigned byte = 0; byte < BRANCH_BYTES; byte++) {
		const struct branch *second = branch_child(&tree->root, byte);

		if (second != NULL)
			spread(array, set, second, 1, NEXTHOP_NONE, byte << 8, BRANCH_BYTES);
	}
	return result;
}
