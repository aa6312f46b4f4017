/* Proves that a packet is sound transit, as far as that does not depend on its way out. */
#pragma once

#include "fwd/forward/control_traffic.h"
#include "fwd/forward/reverse_path.h"
#include "fwd/forward/vector/digest.h"
#include "fwd/forward/vector/gather.h"
#include "fwd/forward/vector/lookup.h"

/* What the checks of every packet in a batch share. */
struct checker {
	struct shape shape;
	bool trusts_mbufs;    /* all are in place and, if IPv4, vouched for */
	bool filters_sources; /* rp_filter is on for some, and so all sources are looked up */
	struct limits limits;
	const struct fib *fib;
	struct ingress ingress;
};

/* Returns whether any of the VLANs has rp_filter on. */
static __rte_always_inline bool enter_vlans(struct batch *batch, const struct fib *fib,
                                            unsigned port, struct frames frames)
{
	bool filters_sources = false;

	for (size_t i = 0; i < frames.count; i++) {
		batch->vlans[i] = fib_vlan(fib, port, frame_vlan(frame_at(frames, i) - TAG_BYTES));
		filters_sources |= batch->vlans[i].rp_filter != RP_FILTER_OFF;
	}
	return filters_sources;
}

static __rte_always_inline bool is_for_vlan(const struct ingress *vlan, enum ip_family family,
                                            const uint8_t *frame)
{
	return mac_bits(frame - TAG_BYTES) == mac_bits(vlan) && vlan->up &&
	       ingress_is_fast(*vlan, family);
}

static __rte_always_inline void look_up_sources(struct batch *batch, struct shape shape,
                                                const struct fib *fib, struct frames frames)
{
#pragma GCC unroll 4
	for (size_t i = 0; i < frames.count; i++)
		batch->from.indexes[i] = ipv4_array_slot(frame_at(frames, i) + IPV4_SOURCE);
	if (is_looked_up_last(shape))
		begin_lookups(&batch->from, &fib->tables[IPV4], frames.count);
	else
		look_up(&batch->from, &fib->tables[IPV4], frames, IPV4_SOURCE);
}

static __rte_always_inline size_t nexthop_of_source(const struct batch *batch,
                                                    const struct checker *checker,
                                                    const uint8_t *frame, size_t i)
{
	const struct table *table = &checker->fib->tables[IPV4];
	size_t nexthop;

	if (!is_looked_up_last(checker->shape))
		return batch->from.nexthops[i];
	nexthop = look_up_shallow(&batch->from, table, table->array.nexthops, i);
	return likely(nexthop != NEXTHOP_DEEPER) ? nexthop
	                                         : table_lookup(table, frame + IPV4_SOURCE);
}

/* A sound header's 16-bit words add up to a multiple of 0xffff, and so do its 32-bit words. */
static inline bool checksum_is_right(const uint8_t *frame)
{
	uint64_t sum = 0;

	for (unsigned at = FRAME_IP; at < IPV4_PAYLOAD; at += sizeof(uint32_t))
		sum += read_word(frame + at);
	return sum % 0xffff == 0;
}

static __rte_always_inline bool source_passes(const struct batch *batch,
                                              const struct checker *checker, const uint8_t *frame,
                                              size_t i)
{
	const struct fib *fib = checker->fib;
	bool tagged = checker->shape.tagged;
	struct ingress ingress;
	size_t back;

	if (checker->shape.family == IPV6)
		return read_word(frame + IPV6_SOURCE) != 0;
	if (!checker->filters_sources)
		return !fib_suspects_source(fib, read_word(frame + IPV4_SOURCE));
	ingress = tagged ? batch->vlans[i] : checker->ingress;
	back = nexthop_of_source(batch, checker, frame, i);
	if (ingress.rp_filter == RP_FILTER_OFF)
		return !nexthop_is_own(back);
	/* The router's own addresses fail this check too. */
	return reverse_path_check(nexthop_adjacency(&fib->nexthops, back), ingress,
	                          tagged ? frame_vlan(frame - TAG_BYTES) : 0) == REASON_NONE;
}

static __rte_always_inline bool mbuf_passes(struct shape shape, struct frames frames, size_t i)
{
	struct surprises surprises = surprises_of(shape, frames, i);

	return is_in_place(surprises) && (shape.family == IPV6 || is_vouched_for(surprises) ||
	                                  checksum_is_right(frame_at(frames, i)));
}

/* Of the frame as if it had no tag, and without its padding. */
static inline size_t stated_length(enum ip_family family, const uint8_t *frame)
{
	/* Swapping four bytes is quicker than swapping two. */
	uint32_t word =
		__builtin_bswap32(read_word(frame + (family == IPV4 ? IPV4_LENGTH : IPV6_LENGTH)));

	return (size_t)(word >> 16) + (family == IPV4 ? FRAME_IP : IPV6_PAYLOAD);
}

/* To port 64 to 71, of any protocol. */
static inline bool may_be_dhcp(const uint8_t *frame, size_t length)
{
	return length >= FRAME_IP + DHCP_BYTES_MIN && read_be16(frame + IPV4_PAYLOAD + 2) >> 3 == 8;
}

/* Returns stated_length(), or ODD. Makes `padding` nonzero if the frame has some to lose. */
static __rte_always_inline size_t check(const struct batch *batch, const struct checker *checker,
                                        struct frames frames, size_t i, size_t *padding)
{
	struct shape shape = checker->shape;
	const uint8_t *frame = frame_at(frames, i);
	size_t length = stated_length(shape.family, frame), spare;

	if (unlikely(!is_within(checker->limits, digest_of(frame, shape.family))) ||
	    unlikely(!checker->trusts_mbufs && !mbuf_passes(shape, frames, i)) ||
	    unlikely(shape.tagged && !is_for_vlan(&batch->vlans[i], shape.family, frame)) ||
	    unlikely(__builtin_sub_overflow((size_t)frames.packets[i]->data_len,
	                                    length + frames.tag, &spare)) ||
	    unlikely(!source_passes(batch, checker, frame, i)) ||
	    unlikely(shape.family == IPV4 && (length < IPV4_PAYLOAD || may_be_dhcp(frame, length))))
		return ODD;
	*padding |= spare;
	return length;
}
