/* One B-tree against an array of all its keys, and the shape that bounds a search. */
#include "table/rig.h"

TestSuite(btree, .init = rig_open, .fini = rig_close);

static uint32_t entries[BTREE_KEYS], root;

/* Checks the node for the keys from `start` up to `end`, and those under it. Returns its height. */
static unsigned check_shape(uint32_t entry, unsigned start, unsigned end)
{
	const struct btree_inner *inner = btree_node(table.btrees.nodes, entry);
	const struct btree_leaf *leaf = btree_node(table.btrees.nodes, entry);
	unsigned room = entry >= BTREE_INNER ? BTREE_INNER_RANGES : BTREE_LEAF_RANGES;
	unsigned height = entry >= BTREE_INNER ? inner->height : 1, used = 0;

	if (!btree_is_node(entry))
		return 0;
	for (unsigned i = 0; i < room; i++) {
		unsigned bound = i + 1 < room ? leaf->bounds[i] ^ (unsigned)BTREE_KEY_BIAS : end;

		if (bound < start)
			cr_assert_fail("a range ends at %u, before its start at %u", bound, start);
		if (bound > start && entry >= BTREE_INNER &&
		    check_shape(inner->entries[i], start, bound) != height - 1)
			cr_assert_fail("the tree is not balanced at %u", start);
		used += bound > start;
		start = bound;
	}
	if (used < (entry == root ? 2 : BTREE_INNER_RANGES / 2))
		cr_assert_fail("a node has only %u ranges", used);
	return height;
}

static void check_keys(unsigned first, unsigned last)
{
	for (unsigned key = first; key <= last; key++) {
		if (btree_find(table.btrees.nodes, root, key) != entries[key])
			cr_assert_fail("key %u is wrong", key);
	}
}

/* Writes runs of about `run` keys, some of them links if `has_links`. */
static void replace(struct random *random, unsigned first, unsigned last, unsigned run,
                    bool has_links)
{
	struct range_list *draft = btree_draft(&table.btrees);
	uint32_t entry = 0;

	for (unsigned key = first; key <= last; key++) {
		if (key == first || random_one_in(random, run))
			entry = has_links && random_one_in(random, 8)
			                ? btree_link_to(BTREE_LEAF | key * NODE_BYTES)
			                : random_below(random, 4);
		entries[key] = entry;
		range_list_add(draft, key, entry);
	}
	if (btree_replace(&table.btrees, &root, draft, last) != 0)
		cr_assert_fail("no memory");
	reclaim_poll(&reclaim);
}

Test(btree, any_replacement_leaves_it_right_balanced_and_half_full)
{
	struct random random = random_seeded(1);
	unsigned tallest = 0;

	rig_new_table(TABLE_IPV4);
	for (unsigned step = 0; step < 6000; step++) {
		unsigned span = 1 << random_below(&random, random_one_in(&random, 20) ? 17 : 8);
		unsigned first = random_below(&random, BTREE_KEYS - span + 1);

		replace(&random, first, first + span - 1, 1 << random_below(&random, 12), step % 2);
		check_keys(first > 0 ? first - 1 : 0, RTE_MIN(first + span, BTREE_KEYS - 1u));
		tallest = RTE_MAX(tallest, check_shape(root, 0, BTREE_KEYS));
		if (step % 100 == 0)
			check_keys(0, BTREE_KEYS - 1);
	}
	cr_assert_geq(tallest, 4);
	cr_assert_leq(tallest, BTREE_HEIGHT_MAX);
	btree_release(&table.btrees, root);
}

Test(btree, it_shrinks_to_nothing_when_emptied_a_key_at_a_time)
{
	struct random random = random_seeded(2);

	rig_new_table(TABLE_IPV4);
	replace(&random, 0, BTREE_KEYS - 1, 1, true);
	for (unsigned step = 0; step < BTREE_KEYS; step++) {
		unsigned key = step * 40503 % BTREE_KEYS; /* an odd factor meets every key */
		struct range_list *draft = btree_draft(&table.btrees);

		range_list_add(draft, key, entries[key] = NEXTHOP_NONE);
		if (btree_replace(&table.btrees, &root, draft, key) != 0)
			cr_assert_fail("no memory");
		reclaim_poll(&reclaim);
		if (step % 1024 == 0 || step > BTREE_KEYS - 64) {
			check_shape(root, 0, BTREE_KEYS);
			check_keys(0, BTREE_KEYS - 1);
		}
	}
	cr_assert_eq(root, NEXTHOP_NONE);
}
