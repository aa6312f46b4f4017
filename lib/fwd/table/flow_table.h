/*
 * The flows of one family. The conntrack thread writes it, and any RCU reader looks up in it.
 *
 * Entries are numbered, and entry N has the flows 2N and 2N + 1. They never move, so a worker can
 * count in them, and a number is used again only after a grace period. Entry 0 stands for none: its
 * flows exist and match nothing, so that a lookup needs no test before it reads one.
 *
 * The index finds a flow's number. A bucket is a cache line of slots, each with a number and, above
 * it, bits of the flow's hash. A flow that finds its bucket full takes the next with room. The
 * index is at most five eighths full, and is replaced whole when it must grow. The hash is keyed
 * with a random secret, so nobody outside can choose tuples that collide.
 */
#pragma once

#include <stddef.h>

#include "fwd/table/flow.h"
#include "fwd/table/reclaim.h"

enum {
	FLOW_BUCKET_SLOTS = 16,
	FLOW_KEY_WORDS_MAX = 10,
	NO_ENTRY = 0,
};

#define FLOW_HASH_MULTIPLIER UINT32_C(0x9e3779b1) /* a prime near 2^32 over the golden ratio */
#define FLOW_SLOT_TAKEN (UINT32_C(1) << 31)

struct flow_bucket {
	_Alignas(64) _Atomic uint32_t slots[FLOW_BUCKET_SLOTS]; /* 0 where free */
};

struct flow_index {
	struct flow_bucket *buckets;
	_Atomic uint8_t
		*passed; /* for each bucket: how many flows lie beyond it for lack of room */
	uint32_t bucket_mask, number_mask;
};

struct flow_table {
	const struct flow_index *_Atomic index;
	struct flow *flows;
	struct flow_entry *entries;
	uint32_t secret[FLOW_KEY_WORDS_MAX + 1];
	enum ip_family family;

	/* Only what is below `carved` takes memory. */
	_Alignas(64) _Atomic uint32_t carved;
	uint32_t count, capacity, first_free;
	struct reclaim *reclaim;
};

/*
 * Where a flow lies among all, for a number or a vector of them. Each page of memory has flows of
 * one direction. The two directions often reach two workers, and a CPU that reads one line also
 * takes its neighbours from the other CPU.
 */
#define FLOW_POSITION(number) \
	(((number) & ~(FLOW_DIRECTIONS * FLOW_RUN - 1u)) | (number) % FLOW_DIRECTIONS * FLOW_RUN | \
	 (number) / FLOW_DIRECTIONS % FLOW_RUN)

static inline struct flow *flow_table_flow(const struct flow_table *table, uint32_t number)
{
	return &table->flows[FLOW_POSITION(number)];
}

static inline struct flow *flow_of_entry(const struct flow_table *table, uint32_t entry,
                                         enum flow_direction direction)
{
	return flow_table_flow(table, FLOW_DIRECTIONS * entry + direction);
}

static inline bool flow_table_has_entry(const struct flow_table *table, uint32_t entry)
{
	return !(flow_of_entry(table, entry, FLOW_ORIGINAL)->gate & GATE_GONE);
}

/* A key is big-endian words: those of the source and destination, the ports, and the protocol. */
static inline unsigned flow_key_words(enum ip_family family)
{
	return family == IPV4 ? 4 : FLOW_KEY_WORDS_MAX;
}

/*
 * UMAC's NH, under which two chosen keys collide once in 2^32 secrets, and then a
 * mix down to 32 bits. The pipeline has the same for columns.
 */
static inline uint32_t flow_key_hash(const uint32_t *secret, const uint32_t *key, unsigned words)
{
	uint64_t sum = 0;
	uint32_t hash;

	for (unsigned at = 0; at < words; at += 2)
		sum += (uint64_t)(key[at] + secret[at]) * (key[at + 1] + secret[at + 1]);
	hash = (uint32_t)sum + (uint32_t)(sum >> 32) * secret[FLOW_KEY_WORDS_MAX];
	hash = (hash ^ hash >> 16) * FLOW_HASH_MULTIPLIER;
	return hash ^ hash >> 15;
}

static inline uint32_t flow_index_home(const struct flow_index *index, uint32_t hash)
{
	return hash & index->bucket_mask;
}

/* The bits above the number in the slot of a flow with this hash. They are never all zero. */
static inline uint32_t flow_index_tag(const struct flow_index *index, uint32_t hash)
{
	return (hash | FLOW_SLOT_TAKEN) & ~index->number_mask;
}

/* It has room for `limit` entries, and takes memory as they come. Returns NULL without memory. */
struct flow_table *flow_table_create(enum ip_family family, uint32_t limit,
                                     struct reclaim *reclaim);

/* Once no reader can reach it, and `reclaim` holds nothing of it. */
void flow_table_destroy(struct flow_table *table);

/* The number of the flow whose packets arrive with this tuple, or 0. */
uint32_t flow_table_find(const struct flow_table *table, const struct flow_tuple *tuple);

/*
 * Adds an entry, neither of whose two tuples is in the table. Both flows start with GATE_LINUX, and
 * all else is zero. Returns its number, or NO_ENTRY if there is no room or memory.
 */
uint32_t flow_table_add(struct flow_table *table, const struct flow_tuple *tuples);
void flow_table_remove(struct flow_table *table, uint32_t entry);

/* Keeps flow_packets() right, if it is called before a flow has had another 2^31 packets. */
void flow_table_count_laps(const struct flow_table *table, uint32_t entry);

size_t flow_table_bytes(const struct flow_table *table);
