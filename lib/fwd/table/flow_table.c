#include "fwd/table/flow_table.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <sys/random.h>

#include "fwd/table/node_pool.h"

enum {
	BUCKETS_MIN = 64,
	FLOWS_PER_BUCKET_MAX = 10, /* in the mean: one flow in 180 then finds its bucket full */
	REBUILD_BATCH = 16,        /* flows whose buckets are fetched at once */

	/* Entries that have been removed and wait for a grace period do not count against the
	 * limit. */
	SPARE_ENTRIES = 1 << 16,
};

static size_t in_huge_pages(size_t bytes)
{
	return RTE_ALIGN_CEIL(bytes, (size_t)HUGE_PAGE_BYTES);
}

static size_t buckets_bytes(const struct flow_index *index)
{
	return ((size_t)index->bucket_mask + 1) * sizeof(struct flow_bucket);
}

/* Half a huge page is worth a whole one, as every packet reads the index at random. */
static bool is_on_huge_pages(const struct flow_index *index)
{
	return buckets_bytes(index) >= HUGE_PAGE_BYTES / 2;
}

static size_t flows_bytes(size_t entries)
{
	return RTE_ALIGN_CEIL(entries, (size_t)FLOW_RUN) * FLOW_DIRECTIONS * sizeof(struct flow);
}

static void index_destroy(void *owner __attribute__((unused)), void *object)
{
	struct flow_index *index = object;

	if (index != NULL && index->buckets != NULL)
		munmap(index->buckets, in_huge_pages(buckets_bytes(index)));
	free(index);
}

static struct flow_index *index_create(uint32_t buckets)
{
	struct flow_index *index = calloc(1, sizeof(*index) + buckets);

	if (index == NULL)
		return NULL;
	index->passed = (_Atomic uint8_t *)(index + 1);
	index->bucket_mask = buckets - 1;
	index->number_mask = buckets * FLOW_BUCKET_SLOTS - 1;
	index->buckets = sparse_map(in_huge_pages(buckets_bytes(index)), PROT_READ | PROT_WRITE,
	                            is_on_huge_pages(index) ? MADV_HUGEPAGE : MADV_NOHUGEPAGE);
	if (index->buckets != NULL)
		return index;
	free(index);
	return NULL;
}

/* `addresses` are the source and the destination side by side. All is as it lies in a packet. */
static uint32_t hash_of(const struct flow_table *table, const void *addresses, uint32_t ports,
                        uint8_t protocol)
{
	const unsigned words = flow_key_words(table->family);
	uint32_t key[FLOW_KEY_WORDS_MAX];

	for (unsigned at = 0; at < words - 2; at++)
		key[at] = __builtin_bswap32(((const loose_uint32_t *)addresses)[at]);
	key[words - 2] = __builtin_bswap32(ports);
	key[words - 1] = protocol;
	return flow_key_hash(table->secret, key, words);
}

static uint32_t hash_flow(const struct flow_table *table, const struct flow *flow)
{
	return hash_of(table, flow_old_addresses(flow, table->family),
	               flow_old_ports(flow, table->family), flow->protocol);
}

/* A count that has reached its greatest value stays there, until the index is replaced. */
static void count_passing(const struct flow_index *index, uint32_t bucket, int change)
{
	uint8_t passed = atomic_load_explicit(&index->passed[bucket], memory_order_relaxed);

	if (passed != UINT8_MAX)
		atomic_store_explicit(&index->passed[bucket], passed + change,
		                      memory_order_release);
}

/* Puts `new` into the first slot that holds `old`, from the hash's own bucket on. */
static void index_replace(const struct flow_index *index, uint32_t hash, uint32_t old, uint32_t new)
{
	for (uint32_t bucket = flow_index_home(index, hash);;
	     bucket = (bucket + 1) & index->bucket_mask) {
		_Atomic uint32_t *slots = index->buckets[bucket].slots;

		for (unsigned at = 0; at < FLOW_BUCKET_SLOTS; at++) {
			if (atomic_load_explicit(&slots[at], memory_order_relaxed) == old) {
				atomic_store_explicit(&slots[at], new, memory_order_release);
				return;
			}
		}
		count_passing(index, bucket, new != 0 ? 1 : -1);
	}
}

static void index_fill(const struct flow_table *table, const struct flow_index *index)
{
	const uint32_t end = FLOW_DIRECTIONS * table->carved;

	for (uint32_t first = 0; first < end; first += REBUILD_BATCH) {
		const uint32_t count = RTE_MIN(end - first, (uint32_t)REBUILD_BATCH);
		uint32_t hashes[REBUILD_BATCH];

		for (uint32_t i = 0; i < count; i++) {
			hashes[i] = hash_flow(table, flow_table_flow(table, first + i));
			__builtin_prefetch(&index->buckets[flow_index_home(index, hashes[i])], 1);
		}
		for (uint32_t i = 0; i < count; i++) {
			if (!(flow_table_flow(table, first + i)->gate & GATE_GONE))
				index_replace(index, hashes[i], 0,
				              flow_index_tag(index, hashes[i]) | (first + i));
		}
	}
}

static bool index_has_room(const struct flow_index *index, uint32_t entry)
{
	return FLOW_DIRECTIONS * entry < (index->bucket_mask + 1) * FLOWS_PER_BUCKET_MAX;
}

static bool grow_index(struct flow_table *table)
{
	const struct flow_index *old = table->index;
	struct flow_index *index = index_create(2 * (old->bucket_mask + 1));

	if (index == NULL)
		return false;
	index_fill(table, index);
	table->index = index;
	reclaim_defer(table->reclaim, index_destroy, NULL, (void *)old);
	return true;
}

struct flow_table *flow_table_create(enum ip_family family, uint32_t limit, struct reclaim *reclaim)
{
	struct flow_table *table = aligned_alloc(_Alignof(struct flow_table), sizeof(*table));

	if (table == NULL)
		return NULL;
	*table = (struct flow_table){.index = index_create(BUCKETS_MIN),
	                             .family = family,
	                             .carved = 1,
	                             .capacity = limit + SPARE_ENTRIES,
	                             .reclaim = reclaim};
	table->flows = sparse_map(in_huge_pages(flows_bytes(table->capacity)),
	                          PROT_READ | PROT_WRITE, MADV_HUGEPAGE);
	table->entries = sparse_map(in_huge_pages(table->capacity * sizeof(struct flow_entry)),
	                            PROT_READ | PROT_WRITE, MADV_NOHUGEPAGE);
	if (table->index == NULL || table->flows == NULL || table->entries == NULL ||
	    getrandom(table->secret, sizeof(table->secret), 0) != sizeof(table->secret)) {
		flow_table_destroy(table);
		return NULL;
	}
	table->secret[FLOW_KEY_WORDS_MAX] |= 1; /* a multiplier that loses no bit */
	for (int direction = 0; direction < FLOW_DIRECTIONS; direction++)
		flow_of_entry(table, NO_ENTRY, direction)->gate = GATE_GONE;
	return table;
}

void flow_table_destroy(struct flow_table *table)
{
	if (table == NULL)
		return;
	if (table->flows != NULL)
		munmap(table->flows, in_huge_pages(flows_bytes(table->capacity)));
	if (table->entries != NULL)
		munmap(table->entries, in_huge_pages(table->capacity * sizeof(struct flow_entry)));
	index_destroy(NULL, (void *)table->index);
	free(table);
}

static bool arrives_as(const struct flow_table *table, const struct flow *flow,
                       const uint8_t *addresses, const struct flow_tuple *tuple)
{
	return flow_old_ports(flow, table->family) == ports_of_tuple(tuple) &&
	       flow->protocol == tuple->protocol &&
	       (table->family == IPV4
	                ? memcmp(flow_old_addresses(flow, IPV4), addresses, 2 * sizeof(uint32_t))
	                : memcmp(flow_old_addresses(flow, IPV6), addresses,
	                         2L * IP_ADDRESS_BYTES)) == 0;
}

uint32_t flow_table_find(const struct flow_table *table, const struct flow_tuple *tuple)
{
	const struct flow_index *index = atomic_load_explicit(&table->index, memory_order_acquire);
	uint8_t addresses[2 * IP_ADDRESS_BYTES];
	uint32_t bucket, tag;
	uint32_t hash;

	memcpy(addresses, tuple->source.bytes, IP_ADDRESS_BYTES);
	memcpy(addresses + ip_bits(table->family) / 8, tuple->destination.bytes, IP_ADDRESS_BYTES);
	hash = hash_of(table, addresses, ports_of_tuple(tuple), tuple->protocol);
	bucket = flow_index_home(index, hash);
	tag = flow_index_tag(index, hash);
	for (uint32_t steps = 0; steps <= index->bucket_mask; steps++) {
		for (unsigned at = 0; at < FLOW_BUCKET_SLOTS; at++) {
			uint32_t number = index->buckets[bucket].slots[at] ^ tag;

			if (number <= index->number_mask &&
			    arrives_as(table, flow_table_flow(table, number), addresses, tuple) &&
			    !(flow_table_flow(table, number)->gate & GATE_GONE))
				return number;
		}
		if (index->passed[bucket] == 0)
			break;
		bucket = (bucket + 1) & index->bucket_mask;
	}
	return 0;
}

static uint32_t take_entry(struct flow_table *table)
{
	uint32_t entry = table->first_free;

	if (entry != NO_ENTRY) {
		table->first_free = table->entries[entry].id;
		return entry;
	}
	entry = table->carved;
	if (entry == table->capacity ||
	    (!index_has_room(table->index, entry) && !grow_index(table)))
		return NO_ENTRY;
	for (int direction = 0; direction < FLOW_DIRECTIONS; direction++)
		atomic_init(&flow_of_entry(table, entry, direction)->gate, GATE_GONE);
	atomic_store_explicit(&table->carved, entry + 1, memory_order_release);
	return entry;
}

uint32_t flow_table_add(struct flow_table *table, const struct flow_tuple *tuples)
{
	const uint32_t entry =
		table->count < table->capacity - SPARE_ENTRIES ? take_entry(table) : NO_ENTRY;
	const struct flow_index *index = table->index;
	uint32_t hashes[FLOW_DIRECTIONS];

	if (entry == NO_ENTRY)
		return NO_ENTRY;
	table->entries[entry] = (struct flow_entry){0};
	for (int direction = 0; direction < FLOW_DIRECTIONS; direction++) {
		const struct flow_tuple leaves = flow_tuple_inverse(&tuples[!direction]);
		struct flow *flow = flow_of_entry(table, entry, direction);

		flow_init(flow, &tuples[direction], &leaves);
		hashes[direction] = hash_flow(table, flow);
		__builtin_prefetch(&index->buckets[flow_index_home(index, hashes[direction])], 1);
	}
	/* The original direction comes last: a reader that walks the entries goes by its gate. */
	for (int direction = FLOW_REPLY; direction >= FLOW_ORIGINAL; direction--) {
		atomic_store_explicit(&flow_of_entry(table, entry, direction)->gate,
		                      GATE_LINUX | GATE_FRESH, memory_order_release);
		index_replace(index, hashes[direction], 0,
		              flow_index_tag(index, hashes[direction]) |
		                      (FLOW_DIRECTIONS * entry + direction));
	}
	table->count++;
	return entry;
}

static void give_entry(void *owner, void *object)
{
	struct flow_table *table = owner;
	struct flow_entry *entry = object;

	entry->id = table->first_free;
	table->first_free = entry - table->entries;
}

void flow_table_remove(struct flow_table *table, uint32_t entry)
{
	const struct flow_index *index = table->index;

	for (int direction = 0; direction < FLOW_DIRECTIONS; direction++) {
		struct flow *flow = flow_of_entry(table, entry, direction);
		const uint32_t hash = hash_flow(table, flow);

		flow->gate |= GATE_GONE;
		index_replace(index, hash,
		              flow_index_tag(index, hash) | (FLOW_DIRECTIONS * entry + direction),
		              0);
	}
	table->count--;
	reclaim_defer(table->reclaim, give_entry, table, &table->entries[entry]);
}

void flow_table_count_laps(const struct flow_table *table, uint32_t entry)
{
	for (int direction = 0; direction < FLOW_DIRECTIONS; direction++) {
		_Atomic uint16_t *half_laps = &table->entries[entry].half_laps[direction];

		if (flow_of_entry(table, entry, direction)->packets >> HALF_LAP_BITS !=
		    *half_laps % 2u)
			++*half_laps;
	}
}

size_t flow_table_bytes(const struct flow_table *table)
{
	const struct flow_index *index = table->index;
	const size_t buckets = is_on_huge_pages(index) ? in_huge_pages(buckets_bytes(index))
	                                               : buckets_bytes(index);

	return in_huge_pages(flows_bytes(table->carved)) +
	       table->carved * sizeof(struct flow_entry) + buckets + index->bucket_mask + 1;
}
