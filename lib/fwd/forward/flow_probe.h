/*
 * Finds the flow that each packet of a slice most likely has. It is only a guess, which
 * flow_lookup.h checks, so the keys may be taken before it is known that they are sound.
 *
 * A bucket and then a flow may each have to come from memory, and a CPU stalls if it is asked for
 * many lines at once. So the search is a conveyor, which other stages move by a step between their
 * own work. Each step moves every vector on by one place:
 *
 *   hash ▶ fetch buckets ▶ · ▶ read buckets ▶ fetch flows ▶ · ▶ fetch flows again ▶ compare
 *
 * The first request for a flow brings it to the L2 cache, and the second to L1. That also makes up
 * for the few requests that a busy CPU ignores.
 */
#pragma once

#include "fwd/base/prefetch.h"
#include "fwd/forward/flow_columns.h"
#include "fwd/policy/inspection.h"

/* By how many lanes each of those follows the hash. */
enum {
	BUCKET_FETCH_LAG = LANES,
	BUCKET_READ_LAG = 32,
	FLOW_FETCH_LAG = BUCKET_READ_LAG + LANES,
	FLOW_REFETCH_LAG = FLOW_FETCH_LAG + 32,
	COMPARE_LAG = FLOW_REFETCH_LAG + 8,
};

/* The first steps after the last vector's, by where they are taken. */
enum probe_step {
	STEP_AFTER_PARSING,
	STEP_BEFORE_HOOKS,
	STEP_IN_TRACKING
};

/* flow_key_hash() for each lane. */
static __rte_always_inline lanes_t hash_lanes(const column_t *fields, lanes_t protocols,
                                              enum ip_family family, const uint32_t *secret,
                                              size_t first)
{
	const unsigned words = flow_key_words(family);
	wide_lanes_t evens = {0}, odds = {0};
	lanes_t hash;

#pragma GCC unroll 5
	for (unsigned at = 0; at < words; at += 2) {
		const unsigned field = address_field(family, true) + at;
		const bool is_last = at == words - 2;
		const lanes_t one =
			LANES_AT(fields[is_last ? FIELD_TRANSPORT : field], first) + secret[at];
		const lanes_t other =
			(is_last ? protocols : LANES_AT(fields[field + 1], first)) + secret[at + 1];

		evens += lanes_multiply_evens(one, other);
		odds += lanes_multiply_evens((lanes_t)((wide_lanes_t)one >> 32),
		                             (lanes_t)((wide_lanes_t)other >> 32));
	}
	hash = (lanes_t)((evens & UINT32_MAX) | odds << 32) +
	       (lanes_t)(evens >> 32 | (odds & ~(uint64_t)UINT32_MAX)) * secret[FLOW_KEY_WORDS_MAX];
	hash = (hash ^ hash >> 16) * FLOW_HASH_MULTIPLIER;
	return hash ^ hash >> 15;
}

/*
 * Buckets and flows are read by vector loads while the conntrack thread stores into them. x86 reads
 * each aligned word of a vector whole, and before any later load. C cannot say so, and so
 * ThreadSanitizer is given a copy that atomic loads have made.
 */
#ifdef __SANITIZE_THREAD__
static inline const void *copy_words(uint32_t *copy, const void *shared, size_t bytes)
{
	for (size_t at = 0; at < bytes / sizeof(*copy); at++)
		copy[at] = __atomic_load_n((const uint32_t *)shared + at, __ATOMIC_ACQUIRE);
	return copy;
}

#define SHARED(address, bytes) copy_words((uint32_t *)(struct flow_bucket[1]){0}, address, bytes)
#else
#define SHARED(address, bytes) ((const void *)(address))
#endif

/* Without its tag, a slot that has it is the least: a flow's number. */
static __rte_always_inline lanes_t untag_slots(const struct flow_bucket *shared, uint32_t tag)
{
	const struct flow_bucket *bucket = SHARED(shared, sizeof(*bucket));
	lanes_t least = LANES_AT(bucket->slots, 0) ^ tag;

#pragma GCC unroll 4
	for (size_t first = LANES; first < FLOW_BUCKET_SLOTS; first += LANES)
		least = lanes_min(least, LANES_AT(bucket->slots, first) ^ tag);
	return least;
}

static inline void flow_probe_begin(struct flow_columns *columns, const struct flow_table *table)
{
	columns->table = table;
	columns->probe.has_begun = false;
	if (table != NULL)
		columns->probe.index = *atomic_load_explicit(&table->index, memory_order_acquire);
}

/* Puts the next vector on the conveyor. Its addresses and ports are in `fields`. */
static __rte_always_inline void flow_probe_hash(struct flow_columns *columns, enum ip_family family,
                                                const column_t *fields, lanes_t protocols,
                                                size_t first)
{
	struct flow_probe *probe = &columns->probe;
	const lanes_t hashes = hash_lanes(fields, protocols, family, columns->table->secret, first);

	LANES_AT(probe->homes, first) =
		(hashes & probe->index.bucket_mask) * sizeof(struct flow_bucket);
	LANES_AT(probe->tags, first) = (hashes | FLOW_SLOT_TAKEN) & ~probe->index.number_mask;
	probe->has_begun = true;
}

static __rte_always_inline const struct flow_bucket *home_of_lane(const struct flow_probe *probe,
                                                                  size_t i)
{
	return (const void *)((const uint8_t *)probe->index.buckets + probe->homes[i]);
}

static __rte_always_inline void fetch_buckets(const struct flow_probe *probe, size_t first)
{
#pragma GCC unroll 8
	for (size_t lane = 0; lane < LANES; lane++)
		prefetch_far(home_of_lane(probe, first + lane));
}

/* Gives each lane the flow that has its tag, or else that of NO_ENTRY. */
static __rte_always_inline void read_buckets(struct flow_columns *columns, size_t first)
{
	const struct flow_probe *probe = &columns->probe;
	lanes_t slots[LANES], numbers;

#pragma GCC unroll 8
	for (size_t lane = 0; lane < LANES; lane++)
		slots[lane] =
			untag_slots(home_of_lane(probe, first + lane), probe->tags[first + lane]);
	atomic_signal_fence(memory_order_acquire);
	numbers = lanes_least_of_each(slots);
	numbers &= (lanes_t)((numbers & ~probe->index.number_mask) == 0);
	LANES_AT(columns->numbers, first) = numbers;
	lanes_store_addresses(&columns->flows[first], (uintptr_t)columns->table->flows,
	                      FLOW_POSITION(numbers), __builtin_ctz(sizeof(struct flow)));
}

static __rte_always_inline void fetch_flows(const struct flow_columns *columns, size_t first)
{
#pragma GCC unroll 8
	for (size_t lane = 0; lane < LANES; lane++)
		prefetch_far(columns->flows[first + lane]);
}

static __rte_always_inline void refetch_flows(const struct flow_columns *columns, size_t first)
{
#pragma GCC unroll 8
	for (size_t lane = 0; lane < LANES; lane++)
		__builtin_prefetch(columns->flows[first + lane]);
}

/*
 * There is one step before each vector is hashed, and `at` is its first lane. More follow the last
 * vector, as if the slice went on. The caller counts them, so that for a full slice the compiler
 * knows what each has to do. None may be left out.
 */
static __rte_always_inline void flow_probe_step(struct flow_columns *columns, size_t at,
                                                size_t count)
{
	/* A negative difference wraps, and is huge. The fetches come last, to stall only once. */
	if (at - BUCKET_READ_LAG < count)
		read_buckets(columns, at - BUCKET_READ_LAG);
	if (at - BUCKET_FETCH_LAG < count)
		fetch_buckets(&columns->probe, at - BUCKET_FETCH_LAG);
	if (at - FLOW_FETCH_LAG < count)
		fetch_flows(columns, at - FLOW_FETCH_LAG);
	if (at - FLOW_REFETCH_LAG < count)
		refetch_flows(columns, at - FLOW_REFETCH_LAG);
}

static inline size_t flow_probe_place(enum probe_step step, size_t count)
{
	return RTE_ALIGN_CEIL(count, LANES) + (size_t)step * LANES;
}

/* For the stages between IPv4's parse stage, which may have begun the search, and conntrack's. */
static __rte_always_inline void flow_probe_continue(struct flow_columns *columns,
                                                    enum probe_step step, size_t count)
{
	if (columns->probe.has_begun)
		flow_probe_step(columns, flow_probe_place(step, count), count);
}

/* Does all up to STEP_IN_TRACKING, for a search that the parse stage has not begun. */
static __rte_always_inline void flow_probe_catch_up(struct flow_columns *columns,
                                                    enum ip_family family, const column_t *fields,
                                                    size_t count)
{
	for (size_t at = 0; at < flow_probe_place(STEP_IN_TRACKING, count); at += LANES) {
		flow_probe_step(columns, at, count);
		if (at < count)
			flow_probe_hash(columns, family, fields,
			                LANES_AT(fields[FIELD_PROTOCOL], at), at);
	}
}
