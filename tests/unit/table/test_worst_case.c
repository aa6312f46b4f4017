/* Prefixes that collide or crowd. Work is counted in nodes and slots, not timed. */
#include <sys/mman.h>

#include <rte_byteorder.h>

#include "table/rig.h"

TestSuite(worst_case, .init = rig_open, .fini = rig_close);

/* `base` with `key` as the 16 bits of `level`. */
static struct ip_prefix with_key(struct ip_prefix base, size_t level, unsigned key)
{
	*(loose_uint16_t *)&base.address.bytes[2 * level] = rte_cpu_to_be_16(key);
	return base;
}

/* How many nodes a walk of the trie from its root reads. */
static unsigned steps_to(const struct ip_address *address)
{
	const uint8_t *nodes = table.btrees.nodes;
	uint32_t entry = table.trie.root;
	unsigned steps = 0;

	for (unsigned level = 0; btree_is_node(entry); level++) {
		uint32_t key = btree_search_key(trie_key(address->bytes, level));

		if (entry >= BTREE_TAIL)
			return steps + 1;
		for (; btree_is_node(entry); steps++)
			entry = entry >= BTREE_INNER ? btree_step_inner(nodes, entry, key)
			                             : btree_step_leaf(nodes, entry, key);
		if (!btree_is_nexthop(entry))
			entry = btree_follow(entry);
	}
	return steps;
}

/* How many nodes a change frees and makes. It leaves the freed ones in `reclaim` to count them. */
static size_t nodes_touched(struct ip_prefix changed, uint16_t nexthop)
{
	size_t before = table.btrees.node_count, freed;

	reclaim_wait(&reclaim);
	cr_assert_eq(table_set(&table, &changed, nexthop), 0);
	freed = reclaim.open.count;
	return freed + (table.btrees.node_count + freed - before);
}

Test(worst_case, keys_that_share_a_bucket_are_found_through_the_trie)
{
	struct ip_prefix colliding[3 * BUCKET_SLOTS];
	const struct bucket_array *array;
	const struct hash_bucket *bucket;
	size_t count = 0, left_out = 0;

	rig_new_table(TABLE_IPV6);
	set("::/0", 20);
	array = table.hash.current;
	bucket = bucket_of(array, 0); /* the one whose first slot is taken from the start */
	for (unsigned key = 0; count < RTE_DIM(colliding); key++) {
		colliding[count] = with_key(prefix("3fff:0:7::/48"), 1, key);
		count += bucket_of(array, *(loose_uint32_t *)colliding[count].address.bytes) ==
		         bucket;
	}
	/* The last one stays without a route. */
	for (size_t i = 0; i + 1 < count; i++)
		set_prefix(colliding[i], 100 + i);
	cr_assert_eq(table.hash.current, array);
	for (size_t i = 0; i < count; i++) {
		const struct ip_address *probe = &colliding[i].address;

		left_out += ipv6_hash_lookup(&table.hash, table.btrees.nodes, probe->bytes) ==
		            NEXTHOP_DEEPER;
		cr_assert_eq(look_up_address(*probe), i + 1 < count ? 100 + i : 20);
		cr_assert_eq(look_up_address(with_key(colliding[i], 2, 8).address), 20);
		cr_assert_leq(steps_to(probe), 4);
	}
	cr_assert_eq(left_out, count - (BUCKET_SLOTS - 1));
	cr_assert_eq(look_up("::1"), 20);
	set("::/32", 21);
	cr_assert_eq(look_up("::1"), 21);
	for (size_t i = 0; i < count; i++) {
		set_prefix(colliding[i], NEXTHOP_NONE);
		cr_assert_eq(look_up_address(colliding[i].address), 20);
	}
}

Test(worst_case, the_hash_grows_and_shrinks_with_its_keys_and_leaves_few_out)
{
	struct ip_prefix base = prefix("3fff::/32");
	size_t empty_bytes, left_out = 0;

	rig_new_table(TABLE_IPV6);
	empty_bytes = ipv6_hash_bytes(&table.hash);
	for (unsigned key = 0; key < BTREE_KEYS; key++)
		set_prefix(with_key(base, 1, key), 100 + key % 1000);
	for (unsigned key = 0; key < BTREE_KEYS; key++) {
		struct ip_address probe = with_key(base, 1, key).address;

		left_out += ipv6_hash_lookup(&table.hash, table.btrees.nodes, probe.bytes) ==
		            NEXTHOP_DEEPER;
		if (look_up_address(probe) != 100 + key % 1000)
			cr_assert_fail("%s is wrong", ip_address_text(&probe).text);
	}
	cr_assert_lt(left_out, BTREE_KEYS / 100);
	for (unsigned key = 0; key < BTREE_KEYS; key++)
		set_prefix(with_key(base, 1, key), NEXTHOP_NONE);
	cr_assert_eq(ipv6_hash_bytes(&table.hash), empty_bytes);
}

Test(worst_case, a_level_with_a_link_at_every_key_bounds_searches_and_changes)
{
	const struct ip_prefix host = prefix("2001:db8::1/128");
	/* Half of the keys, in half-full nodes with those above them, once freed and once made. */
	const size_t widest_change = 2 * (BTREE_KEYS / 2) / (BTREE_INNER_RANGES / 2 - 1);
	/* Three nodes freed and five made at each height of the one level that changes. */
	const size_t narrow_change = (size_t)8 * BTREE_HEIGHT_MAX;

	rig_new_table(TABLE_IPV6);
	for (unsigned key = 0; key < BTREE_KEYS; key++)
		set_prefix(with_key(host, 2, key * 40503 % BTREE_KEYS), 20);
	/* Two levels of one node, the crowded level, and a tail. */
	for (unsigned key = 0; key < BTREE_KEYS; key++) {
		struct ip_address probe = with_key(host, 2, key).address;

		if (steps_to(&probe) > 2 + BTREE_HEIGHT_MAX + 1)
			cr_assert_fail("%s takes %u steps", ip_address_text(&probe).text,
			               steps_to(&probe));
	}
	for (unsigned length = 0; length < 128; length++) {
		struct ip_prefix around = ip_prefix_of(&host.address, length);
		size_t most = length > 32 && length < 48 ? widest_change : narrow_change;

		cr_assert_leq(nodes_touched(around, 21), most, "/%u", length);
		cr_assert_eq(look_up("2001:db8::"), 21);
		cr_assert_eq(look_up("2001:db8::1"), 20);
		cr_assert_leq(nodes_touched(around, NEXTHOP_NONE), most, "/%u", length);
		cr_assert_eq(look_up("2001:db8::"), NEXTHOP_NONE);
	}
}

Test(worst_case, a_host_whose_address_differs_early_takes_one_node_from_there)
{
	struct ip_address host = address("2001:db8:1:2:a5c3:5a3c:9669:f00f");

	rig_new_table(TABLE_IPV6);
	set("2001:db8:1:2::/64", 20);
	set("2001:db8:1:2::1/128", 21);
	set_prefix(ip_host_prefix(&host), 22);
	cr_assert_eq(look_up_address(host), 22);
	cr_assert_eq(steps_to(&host), 5 + 1); /* five levels of one node, and a tail */
}

Test(worst_case, no_ipv4_prefix_writes_more_than_32768_slots)
{
	const size_t bytes = IPV4_ARRAY_SLOTS * sizeof(uint16_t);
	const struct ip_address base = address("128.0.0.0");

	rig_new_table(TABLE_IPV4_ARRAY);
	/* A write to any other slot crashes the test. */
	cr_assert_eq(mprotect((void *)table.array.nexthops, bytes, PROT_READ), 0);
	cr_assert_eq(mprotect((void *)&table.array.nexthops[ipv4_array_slot(base.bytes)],
	                      32768 * sizeof(uint16_t), PROT_READ | PROT_WRITE),
	             0);
	for (unsigned length = 0; length <= 32; length++) {
		set_prefix(ip_prefix_of(&base, length), 100 + length);
		cr_assert_eq(look_up_address(base), 100 + length);
	}
	cr_assert_eq(look_up("223.0.0.1"), 101);
	for (unsigned length = 0; length <= 32; length++)
		set_prefix(ip_prefix_of(&base, length), NEXTHOP_NONE);
	cr_assert_eq(look_up_address(base), NEXTHOP_NONE);
}
