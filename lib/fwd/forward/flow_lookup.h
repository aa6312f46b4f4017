/*
 * Looks a slice up in the flow table, in passes that let all its cache misses overlap: hash, fetch
 * the buckets, fetch the flows, compare. It only proves that a packet is ordinary TCP or UDP of an
 * open flow that lies in its own bucket. flow_pass_track() is the definition, and gets the rest.
 */
#pragma once

#include "fwd/forward/flow_pass.h"
#include "fwd/policy/matches.h"

static inline unsigned address_words(enum ip_family family)
{
	return ip_bits(family) / 32;
}

/* flow_key_hash() for each lane. */
static __rte_always_inline lanes_t hash_lanes(const struct inspection *inspection,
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
			LANES_AT(inspection->columns[is_last ? FIELD_TRANSPORT : field], first) +
			secret[at];
		const lanes_t other =
			LANES_AT(inspection->columns[is_last ? FIELD_PROTOCOL : field + 1], first) +
			secret[at + 1];

		evens += lanes_multiply_evens(one, other);
		odds += lanes_multiply_evens((lanes_t)((wide_lanes_t)one >> 32),
		                             (lanes_t)((wide_lanes_t)other >> 32));
	}
	hash = (lanes_t)((evens & UINT32_MAX) | odds << 32) +
	       (lanes_t)(evens >> 32 | (odds & ~(uint64_t)UINT32_MAX)) * secret[FLOW_KEY_WORDS_MAX];
	hash = (hash ^ hash >> 16) * FLOW_HASH_MULTIPLIER;
	return hash ^ hash >> 15;
}

/* The number in the first slot that has the tag, or else any flow's. */
static __rte_always_inline uint32_t probe_bucket(const struct flow_bucket *bucket, uint32_t tag,
                                                 uint32_t number_mask)
{
	unsigned matches = 1 << (FLOW_BUCKET_SLOTS - 1);

#pragma GCC unroll 2
	for (size_t first = 0; first < FLOW_BUCKET_SLOTS; first += LANES)
		matches |= lanes_signs((lanes_t)((LANES_AT(bucket->slots, first) & ~number_mask) ==
		                                 tag))
		           << first;
	return atomic_load_explicit(&bucket->slots[__builtin_ctz(matches)], memory_order_acquire) &
	       number_mask;
}

/* Gives each lane the flow that its packet most likely has, and starts to fetch that. */
static __rte_always_inline void find_candidates_of_flows(struct filter_pass *pass,
                                                         enum ip_family family)
{
	struct flow_columns *columns = &pass->flows;
	const struct flow_table *table = columns->table;
	const struct flow_index index = *atomic_load_explicit(&table->index, memory_order_acquire);
	const size_t count = pass->inspection.count;
	uint8_t *const flows = table->flows;
	uint32_t secret[RTE_DIM(table->secret)];
	column_t homes, tags;

	memcpy(secret, table->secret, sizeof(secret));
	for (size_t first = 0; first < count; first += LANES) {
		const lanes_t hashes = hash_lanes(&pass->inspection, family, secret, first);

		LANES_AT(homes, first) = (hashes & index.bucket_mask) * sizeof(struct flow_bucket);
		LANES_AT(tags, first) = (hashes | FLOW_SLOT_TAKEN) & ~index.number_mask;
	}
	for (size_t first = 0; first < count; first += LANES) {
#pragma GCC unroll 8
		for (size_t i = first; i < first + LANES; i++)
			__builtin_prefetch((const uint8_t *)index.buckets + homes[i]);
	}
	for (size_t first = 0; first < count; first += LANES) {
#pragma GCC unroll 8
		for (size_t lane = 0; lane < LANES; lane++) {
			const size_t i = first + lane;
			const uint32_t number = probe_bucket(
				(const void *)((const uint8_t *)index.buckets + homes[i]), tags[i],
				index.number_mask);
			struct flow *flow = (struct flow *)(flows + number * flow_bytes(family));

			columns->numbers[i] = number;
			columns->flows[i] = flow;
			__builtin_prefetch(flow);
			if (family == IPV6)
				__builtin_prefetch(&flow_as_ipv6(flow)->arrives);
		}
	}
}

/* The four words at `offset` in each flow of a vector, as they lie. */
static __rte_always_inline void read_flows(const struct flow_columns *columns, size_t first,
                                           size_t offset, lanes_t words[ROW_WORDS])
{
	row_t rows[LANES];

#pragma GCC unroll 8
	for (size_t i = 0; i < LANES; i++)
		rows[i] = row_at(columns->flows[first + i], offset);
	rows_transpose(rows, words);
}

/* Zero in the lanes whose flow has the IPv6 address that the packet has. */
static __rte_always_inline lanes_t compare_ipv6(const struct filter_pass *pass, size_t first,
                                                bool is_source)
{
	const column_t *packets = &pass->inspection.columns[address_field(IPV6, is_source)];
	lanes_t words[ROW_WORDS], differences = {0};

	read_flows(&pass->flows, first,
	           is_source ? offsetof(struct flow_ipv6, arrives.source)
	                     : offsetof(struct flow_ipv6, arrives.destination),
	           words);
#pragma GCC unroll 4
	for (size_t word = 0; word < ROW_WORDS; word++)
		differences |= lanes_reverse_bytes(words[word]) ^ LANES_AT(packets[word], first);
	return differences;
}

/* flow_state() for each lane, with the direction and the status, as ct_word() has them. */
static inline lanes_t ct_lanes(lanes_t statuses, lanes_t numbers)
{
	const lanes_t replied = (lanes_t)((statuses & IPS_SEEN_REPLY) != 0);
	const lanes_t opening = NF_CT_STATE_BIT(IP_CT_NEW) -
	                        (statuses & IPS_EXPECTED) * (NF_CT_STATE_BIT(IP_CT_NEW) -
	                                                     NF_CT_STATE_BIT(IP_CT_RELATED));

	return statuses << CT_STATUS_SHIFT | (numbers & 1) << CT_DIRECTION_SHIFT |
	       (replied & NF_CT_STATE_BIT(IP_CT_ESTABLISHED)) | (~replied & opening);
}

/* Sets the top bit of each lane unless it has sound UDP, or sound TCP that changes no state. */
static __rte_always_inline lanes_t find_unsound(const struct inspection *inspection, size_t first)
{
	const column_t *transport = &inspection->columns[FIELD_TRANSPORT];
	const lanes_t is_tcp =
		(lanes_t)(LANES_AT(inspection->columns[FIELD_PROTOCOL], first) == IPPROTO_TCP);
	const lanes_t is_udp =
		(lanes_t)(LANES_AT(inspection->columns[FIELD_PROTOCOL], first) == IPPROTO_UDP);
	const lanes_t size = LANES_AT(inspection->lengths, first) -
	                     LANES_AT(inspection->transport_offsets, first);
	const lanes_t datagram = LANES_AT(transport[1], first) >> 16;
	const lanes_t header = LANES_AT(transport[3], first) >> 28 << 2;
	const lanes_t flags = LANES_AT(transport[3], first) >> 16 & TCP_STATE_FLAGS;

	return (~is_udp | (datagram - UDP_HEADER_BYTES) | (size - datagram)) &
	       (~is_tcp | (header - TCP_HEADER_BYTES) | (size - header) |
	        (lanes_t)(flags != RTE_TCP_ACK_FLAG));
}

/* Returns those of the packets whose candidate is their flow and open, and gives them its state. */
static __rte_always_inline uint64_t compare_flows(struct filter_pass *pass, enum ip_family family,
                                                  uint64_t packets)
{
	struct inspection *inspection = &pass->inspection;
	const column_t *columns = inspection->columns;
	uint32_t *ct = inspection->columns[FIELD_CT];
	const size_t count = inspection->count;
	uint64_t hits = 0;

	for (size_t first = 0; first < count; first += LANES) {
		lanes_t words[ROW_WORDS], differences, same;

		read_flows(&pass->flows, first, 0, words);
		differences =
			((words[0] & 0xffff) ^ LANES_AT(columns[FIELD_PROTOCOL], first) << 8) |
			(lanes_reverse_bytes(words[3]) ^ LANES_AT(columns[FIELD_TRANSPORT], first));
		if (family == IPV4)
			differences |= (lanes_reverse_bytes(words[1]) ^
			                LANES_AT(columns[address_field(IPV4, true)], first)) |
			               (lanes_reverse_bytes(words[2]) ^
			                LANES_AT(columns[address_field(IPV4, false)], first));
		else
			differences |=
				compare_ipv6(pass, first, true) | compare_ipv6(pass, first, false);
		same = (lanes_t)(differences == 0) & lanes_of_mask(packets, first) &
		       ~lanes_spread_signs(find_unsound(inspection, first));
		LANES_AT(ct, first) ^=
			same & (LANES_AT(ct, first) ^
		                ct_lanes(words[0] >> 16, LANES_AT(pass->flows.numbers, first)));
		hits |= lanes_signs(same) << first;
	}
	return hits;
}

/* The packets that the NIC does not call right or leave unchecked. */
static inline uint64_t find_suspect_checksums(struct slice slice)
{
	uint64_t flags = 0, suspects = 0;

#pragma GCC unroll 8
	for (size_t i = 0; i < slice.count; i++)
		flags |= slice.packets[i]->ol_flags;
	for (size_t i = 0; unlikely(flags & RTE_MBUF_F_RX_L4_CKSUM_BAD) && i < slice.count; i++)
		suspects |= slice.packets[i]->ol_flags & RTE_MBUF_F_RX_L4_CKSUM_BAD ? bit_of(i) : 0;
	return suspects;
}

static inline void use_flows(struct filter_pass *pass, uint64_t packets)
{
	const struct inspection *inspection = &pass->inspection;
	const column_t *transport = &inspection->columns[FIELD_TRANSPORT];
	struct flow_columns *columns = &pass->flows;
	const uint32_t now = columns->now;

	FOR_EACH_BIT(i, packets & column_equal(inspection->columns[FIELD_PROTOCOL],
	                                       inspection->count, IPPROTO_TCP))
		flow_note_segment(columns->flows[i], transport[2][i],
		                  transport[1][i] + inspection->lengths[i] -
		                          inspection->transport_offsets[i] -
		                          (transport[3][i] >> 28 << 2));
	FOR_EACH_BIT(i, packets) {
		struct flow *flow = columns->flows[i];

		flow_use(flow, inspection->lengths[i], now);
		columns->ways[i] = atomic_load_explicit(&flow->way, memory_order_relaxed);
	}
}

/* Returns those of the packets that it has dealt with. The address and port columns are filled. */
static __rte_always_inline uint64_t look_up_flows(struct filter_pass *pass, enum ip_family family,
                                                  uint64_t packets)
{
	uint64_t hits;

	find_candidates_of_flows(pass, family);
	if (unlikely(pass->inspection.is_trial))
		return 0;
	hits = compare_flows(pass, family,
	                     packets & ~pass->fragments & ~find_suspect_checksums(pass->slice));
	use_flows(pass, hits);
	return hits;
}
