#include "fwd/table/btree.h"

#include <assert.h>
#include <errno.h>
#include <string.h>
#include <sys/mman.h>

enum {
	/* There is a list for each height, from the nexthops up to the root, and the draft. */
	DRAFT_LIST = BTREE_HEIGHT_MAX + 1,
	LISTS_BYTES = RTE_ALIGN_CEIL((DRAFT_LIST + 1) * sizeof(struct range_list), HUGE_PAGE_BYTES),
};

static_assert(sizeof(struct btree_leaf) == NODE_BYTES, "a node is one cache line");
static_assert(sizeof(struct btree_inner) == NODE_BYTES, "a node is one cache line");

int btree_pool_init(struct btree_pool *pool, struct reclaim *reclaim)
{
	pool->reclaim = reclaim;
	pool->seed = arc4random();
	pool->lists = sparse_map(LISTS_BYTES, PROT_READ | PROT_WRITE, MADV_NOHUGEPAGE);
	return node_pool_init(&pool->nodes) == 0 && pool->lists != NULL ? 0 : -ENOMEM;
}

void btree_pool_destroy(struct btree_pool *pool)
{
	if (pool->lists != NULL)
		munmap(pool->lists, LISTS_BYTES);
	node_pool_destroy(&pool->nodes);
}

static void *node_of(const struct btree_set *set, uint32_t entry)
{
	return (void *)btree_node(set->nodes, entry);
}

static unsigned height_of(const struct btree_set *set, uint32_t entry)
{
	const struct btree_inner *node = node_of(set, entry);

	return entry >= BTREE_INNER ? node->height : btree_is_node(entry);
}

/* Copies out the ranges of the node that `parent` leads to, and returns their number. */
static unsigned read_node(const struct btree_set *set, struct key_range parent,
                          struct key_range *ranges)
{
	const struct btree_inner *inner = node_of(set, parent.entry);
	const struct btree_leaf *leaf = node_of(set, parent.entry);
	bool is_leaf = parent.entry < BTREE_INNER;
	unsigned room = is_leaf ? BTREE_LEAF_RANGES : BTREE_INNER_RANGES, count = 0;
	uint32_t start = parent.start;

	for (unsigned i = 0; i < room; i++) {
		uint32_t end = i + 1 < room ? leaf->bounds[i] ^ BTREE_KEY_BIAS : BTREE_KEYS;

		ranges[count] =
			(struct key_range){start, is_leaf ? leaf->nexthops[i] : inner->entries[i]};
		count += end > start;
		start = end;
	}
	return count;
}

static bool are_nexthops(const struct key_range *ranges, unsigned count)
{
	uint32_t all = 0;

	for (unsigned i = 0; i < count; i++)
		all |= ranges[i].entry;
	return btree_is_nexthop(all);
}

uint32_t btree_take_node(struct btree_set *set)
{
	uint32_t offset = node_pool_take(&set->pool->nodes);

	set->node_count++;
	memset(node_of(set, offset), 0, NODE_BYTES);
	return offset;
}

static uint32_t make_node(struct btree_set *set, const struct key_range *ranges, unsigned count,
                          unsigned height)
{
	uint32_t offset = btree_take_node(set);
	struct btree_inner *inner = node_of(set, offset);
	struct btree_leaf *leaf = node_of(set, offset);
	bool is_leaf = are_nexthops(ranges, count);
	unsigned empty = (is_leaf ? BTREE_LEAF_RANGES : BTREE_INNER_RANGES) - count;

	for (unsigned i = 0; i < empty; i++)
		leaf->bounds[i] = ranges[0].start ^ BTREE_KEY_BIAS;
	for (unsigned i = 1; i < count; i++)
		leaf->bounds[empty + i - 1] = ranges[i].start ^ BTREE_KEY_BIAS;
	if (is_leaf) {
		for (unsigned i = 0; i < count; i++)
			leaf->nexthops[empty + i] = ranges[i].entry;
		return BTREE_LEAF | offset;
	}
	inner->height = height;
	for (unsigned i = 0; i < count; i++)
		atomic_init(&inner->entries[empty + i], ranges[i].entry);
	return BTREE_INNER | offset;
}

static void release_node(struct btree_set *set, uint32_t entry)
{
	set->node_count--;
	reclaim_defer(set->pool->reclaim, node_pool_give, &set->pool->nodes, node_of(set, entry));
}

/* Spreads a list evenly over the fewest nodes, and leaves in it the ranges that lead to those. */
static void pack(struct btree_set *set, struct range_list *list, unsigned height)
{
	unsigned room =
		are_nexthops(list->ranges, list->count) ? BTREE_LEAF_RANGES : BTREE_INNER_RANGES;
	unsigned nodes = (list->count + room - 1) / room, begin = 0;

	for (unsigned i = 0; i < nodes; i++) {
		unsigned end = list->count * (i + 1) / nodes;
		uint32_t node = make_node(set, &list->ranges[begin], end - begin, height);

		list->ranges[i] = (struct key_range){list->ranges[begin].start, node};
		begin = end;
	}
	list->count = nodes;
}

static unsigned count_starts_before(const struct range_list *list, unsigned key)
{
	unsigned count = 0;

	while (count < list->count && list->ranges[count].start < key)
		count++;
	return count;
}

/* Puts `count` ranges in place of those from index `begin` up to `end`. */
static void splice(struct range_list *list, unsigned begin, unsigned end,
                   const struct key_range *ranges, unsigned count)
{
	memmove(&list->ranges[begin + count], &list->ranges[end],
	        (list->count - end) * sizeof(*ranges));
	memcpy(&list->ranges[begin], ranges, count * sizeof(*ranges));
	list->count += count - (end - begin);
}

/* Writes the draft over a list of nexthops and links, and joins it to equal neighbours. */
static void overwrite(struct range_list *list, struct range_list *draft, unsigned last)
{
	unsigned begin = count_starts_before(list, draft->ranges[0].start);
	unsigned end = count_starts_before(list, last + 2);
	bool joins = begin > 0 && list->ranges[begin - 1].entry == draft->ranges[0].entry;

	if (last + 1 < BTREE_KEYS)
		range_list_add(draft, last + 1, list->ranges[end - 1].entry);
	splice(list, begin, end, draft->ranges + joins, draft->count - joins);
}

/*
 * Applies the draft to the list of the entries at `height`. It opens the nodes that the draft
 * touches and one more on each side, applies the draft to their ranges, and packs those anew. The
 * neighbours take up overflow and fill up what has shrunk, so there are no splits or merges.
 */
static void replace_in(struct btree_set *set, unsigned height, struct range_list *draft,
                       unsigned last)
{
	struct range_list *list = &set->pool->lists[height], *below;
	unsigned begin, end;

	if (height == 0) {
		overwrite(list, draft, last);
		return;
	}
	begin = RTE_MAX(count_starts_before(list, draft->ranges[0].start + 1), 2u) - 2;
	end = RTE_MIN(count_starts_before(list, last + 1) + 1, list->count);
	below = list - 1;
	below->count = 0;
	for (unsigned i = begin; i < end; i++) {
		below->count += read_node(set, list->ranges[i], &below->ranges[below->count]);
		release_node(set, list->ranges[i].entry);
	}
	replace_in(set, height - 1, draft, last);
	pack(set, below, height);
	splice(list, begin, end, below->ranges, below->count);
}

/* Drops nodes of a single range from the top of a tree. */
static uint32_t shorten(struct btree_set *set, uint32_t root)
{
	struct key_range ranges[BTREE_LEAF_RANGES];

	while (btree_is_node(root) && read_node(set, (struct key_range){0, root}, ranges) == 1) {
		release_node(set, root);
		root = ranges[0].entry;
	}
	return root;
}

struct range_list *btree_draft(struct btree_set *set)
{
	struct range_list *draft = &set->pool->lists[DRAFT_LIST];

	draft->count = 0;
	return draft;
}

int btree_replace(struct btree_set *set, uint32_t *root, struct range_list *draft, unsigned last)
{
	unsigned height = height_of(set, *root);
	struct range_list *top = &set->pool->lists[height];
	uint16_t cover = height > 0 ? btree_cover(set->nodes, *root) : NEXTHOP_NONE;
	/* The draft's own nodes with those above them, and the neighbours at each height. */
	size_t most_nodes = draft->count / (BTREE_INNER_RANGES - 1) + 8 * BTREE_HEIGHT_MAX;

	if (draft->count == 1 && draft->ranges[0].start == 0 && last == BTREE_KEYS - 1) {
		btree_release(set, *root);
		*root = draft->ranges[0].entry;
		return 0;
	}
	if (!node_pool_reserve(&set->pool->nodes, most_nodes))
		return -ENOMEM;
	top->count = 0;
	range_list_add(top, 0, *root);
	replace_in(set, height, draft, last);
	while (top->count > 1)
		pack(set, top, ++height);
	*root = shorten(set, top->ranges[0].entry);
	if (btree_is_node(*root))
		atomic_init(btree_cover_at(set->nodes, *root), cover);
	return 0;
}

void btree_release(struct btree_set *set, uint32_t root)
{
	const struct btree_inner *node = node_of(set, root);

	if (!btree_is_node(root))
		return;
	if ((root & BTREE_TAIL) == BTREE_INNER) {
		for (unsigned i = 0; i < BTREE_INNER_RANGES; i++)
			btree_release(set, node->entries[i]);
	}
	release_node(set, root);
}

void btree_relink(struct btree_set *set, uint32_t root, unsigned key, uint32_t target)
{
	_Atomic uint32_t *entry;

	do {
		struct btree_inner *node = node_of(set, root);

		entry = &node->entries[btree_place(node, BTREE_INNER_RANGES,
		                                   btree_search_key(key)) /
		                       2];
		root = *entry;
	} while (btree_is_node(root));
	atomic_store_explicit(entry, btree_link_to(target), memory_order_release);
}

uint32_t btree_set_cover(struct btree_set *set, uint32_t root, uint16_t cover)
{
	if (btree_is_node(root) && btree_cover(set->nodes, root) != cover) {
		btree_begin_cover_change(set);
		atomic_store_explicit(btree_cover_at(set->nodes, root), cover,
		                      memory_order_release);
	}
	return root != NEXTHOP_NONE ? root : cover;
}

/* The version is odd from an update's first change of a cover to its end. */
void btree_begin_cover_change(struct btree_set *set)
{
	if (set->version % 2 == 0)
		atomic_store_explicit(&set->version, set->version + 1, memory_order_release);
}

void btree_end_update(struct btree_set *set)
{
	if (set->version % 2 == 1)
		atomic_store_explicit(&set->version, set->version + 1, memory_order_release);
}
