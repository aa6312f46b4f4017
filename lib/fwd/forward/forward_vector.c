/*
 * Cuts a burst into slices of one shape for the pipeline. This file is compiled once for each
 * instruction set, with FORWARD_BURST and SELECT_PACKETS as the names of its entry points, and
 * FILTER_SLICE and FILTER_FULL_SLICE as those of the firewall's.
 */
#include "fwd/forward/filter.h"
#include "fwd/forward/pipeline.h"

enum {
	/* Sorting a slice costs about as much as one exception in this many packets. */
	PACKETS_PER_MISMATCH = 8,
};

/*
 * The copies of the pipeline. Speed matters most when the rings are filling, so a full slice of
 * untagged frames at DPDK's usual place has its own, in which every offset and count is a constant.
 */
static __rte_noinline bool run_full_ipv4(const struct forwarder *forwarder,
                                         const struct iface *port, struct rte_mbuf **packets,
                                         verdict_t *verdicts, size_t tolerance)
{
	struct frames frames = {
		{packets, verdicts, COLUMN_LENGTH}, {IPV4, false}, RTE_PKTMBUF_HEADROOM, false};

	return pipeline_run(forwarder, port, frames, tolerance);
}

static __rte_noinline bool run_full_ipv6(const struct forwarder *forwarder,
                                         const struct iface *port, struct rte_mbuf **packets,
                                         verdict_t *verdicts, size_t tolerance)
{
	struct frames frames = {
		{packets, verdicts, COLUMN_LENGTH}, {IPV6, false}, RTE_PKTMBUF_HEADROOM, false};

	return pipeline_run(forwarder, port, frames, tolerance);
}

static __rte_noinline bool run_any(const struct forwarder *forwarder, const struct iface *port,
                                   struct frames any, size_t tolerance)
{
	const struct frames ipv4 = {any.slice, {IPV4, false}, any.data_off, port->has_macvlans},
			    ipv6 = {any.slice, {IPV6, false}, any.data_off, port->has_macvlans},
			    tagged_ipv4 = {any.slice, {IPV4, true}, any.data_off, false},
			    tagged_ipv6 = {any.slice, {IPV6, true}, any.data_off, false};

	if (any.shape.tagged)
		return any.shape.family == IPV4
		               ? pipeline_run(forwarder, port, tagged_ipv4, tolerance)
		               : pipeline_run(forwarder, port, tagged_ipv6, tolerance);
	return any.shape.family == IPV4 ? pipeline_run(forwarder, port, ipv4, tolerance)
	                                : pipeline_run(forwarder, port, ipv6, tolerance);
}

static __rte_always_inline bool run(const struct forwarder *forwarder, const struct iface *port,
                                    struct slice slice, struct shape shape, size_t tolerance)
{
	const struct firewall *firewall = fib_firewall(forwarder->fib);
	filter_function *filter = slice.count == COLUMN_LENGTH ? FILTER_FULL_SLICE : FILTER_SLICE;
	size_t data_off = slice.packets[0]->data_off;

	if (unlikely(firewall_filters(firewall, shape.family)))
		return filter(forwarder, port, slice, shape, firewall, tolerance);
	if (!may_be_fast(port, shape))
		return false;
	if (unlikely(shape.tagged || port->has_macvlans || slice.count != COLUMN_LENGTH ||
	             data_off != RTE_PKTMBUF_HEADROOM))
		return run_any(forwarder, port, (struct frames){slice, shape, .data_off = data_off},
		               tolerance);
	if (shape.family == IPV4)
		return run_full_ipv4(forwarder, port, slice.packets, slice.verdicts, tolerance);
	return run_full_ipv6(forwarder, port, slice.packets, slice.verdicts, tolerance);
}

static void forward_singly(const struct forwarder *forwarder, const struct iface *port,
                           struct slice slice)
{
	for (size_t i = 0; i < slice.count; i++)
		slice.verdicts[i] = forward_packet(forwarder, port, slice.packets[i]);
}

/* A frame's EtherType in the low half, as it lies, and in the high half the one behind a tag. */
static inline uint32_t types_of(const struct rte_mbuf *packet)
{
	const uint8_t *types = rte_pktmbuf_mtod_offset(packet, const uint8_t *, FRAME_TYPE);

	return (read_word(types) & 0xffff) | read_word(types + TAG_BYTES) << 16;
}

/* The packets of one shape, from a column of types_of(). */
static inline uint64_t having_shape(const uint32_t *types, size_t count, struct shape shape)
{
	uint32_t type = __builtin_bswap16(ether_type_of(shape.family));
	uint32_t wanted = shape.tagged ? type << 16 | RTE_BE16(RTE_ETHER_TYPE_VLAN) : type;
	uint32_t mask = shape.tagged ? UINT32_MAX : 0xffff;
	uint64_t found = 0;

	for (size_t first = 0; first < count; first += LANES)
		found |= lanes_signs((lanes_t)((LANES_AT(types, first) & mask) == wanted)) << first;
	return found;
}

/* Moves the `chosen` of `arrived` to the front of `rest`, and returns them as a slice. */
static inline struct slice take(struct slice *rest, struct rte_mbuf *const *arrived,
                                uint64_t chosen)
{
	struct slice taken = {rest->packets, rest->verdicts, 0};

	FOR_EACH_BIT(i, chosen)
		taken.packets[taken.count++] = arrived[i];
	*rest = (struct slice){rest->packets + taken.count, rest->verdicts + taken.count,
	                       rest->count - taken.count};
	return taken;
}

/* Regroups the packets by shape, and forwards each group. What is not IP comes last. */
static __rte_noinline void forward_mixed(const struct forwarder *forwarder,
                                         const struct iface *port, struct slice slice)
{
	static const struct shape shapes[] = {
		{IPV4, false}, {IPV6, false}, {IPV4, true}, {IPV6, true}};
	struct rte_mbuf *arrived[COLUMN_LENGTH];
	uint64_t left = slice_mask(slice);
	const size_t count = slice.count;
	column_t types;

	LANES_AT(types, (count - 1) / LANES * LANES) = lanes_of(0);
	for (size_t i = 0; i < count; i++) {
		arrived[i] = slice.packets[i];
		types[i] = types_of(arrived[i]);
	}
	for (size_t at = 0; at < RTE_DIM(shapes) && left != 0; at++) {
		uint64_t chosen = having_shape(types, count, shapes[at]);
		struct slice alike = take(&slice, arrived, chosen);

		left &= ~chosen;
		if (chosen != 0 && !run(forwarder, port, alike, shapes[at], alike.count))
			forward_singly(forwarder, port, alike);
	}
	forward_singly(forwarder, port, take(&slice, arrived, left));
}

static inline uint16_t type_at(struct slice slice, size_t i, size_t offset)
{
	return read_be16((const uint8_t *)(slice.packets[i] + 1) + slice.packets[0]->data_off +
	                 offset);
}

/*
 * If a few of the packets have one EtherType, it tries all as of their shape. That saves sorting
 * most slices, and a wrong guess costs only time.
 */
static __rte_always_inline void forward_slice(const struct forwarder *forwarder,
                                              const struct iface *port, struct slice slice)
{
	const bool tagged = type_at(slice, 0, FRAME_TYPE) == RTE_ETHER_TYPE_VLAN;
	const size_t offset = FRAME_TYPE + (tagged ? TAG_BYTES : 0), last = slice.count - 1;
	const uint16_t type = type_at(slice, 0, offset);
	const struct shape shape = {type == RTE_ETHER_TYPE_IPV6 ? IPV6 : IPV4, tagged};
	const bool seem_alike = ((type_at(slice, last / 4, offset) ^ type) |
	                         (type_at(slice, last / 2, offset) ^ type) |
	                         (type_at(slice, last, offset) ^ type)) == 0;

	if (unlikely(!seem_alike ||
	             !run(forwarder, port, slice, shape, slice.count / PACKETS_PER_MISMATCH)))
		forward_mixed(forwarder, port, slice);
}

void FORWARD_BURST(const struct forwarder *forwarder, const struct iface *port, struct burst *burst)
{
	for (size_t first = 0; first < burst->count; first += COLUMN_LENGTH)
		forward_slice(forwarder, port,
		              (struct slice){&burst->packets[first], &burst->verdicts[first],
		                             RTE_MIN(burst->count - first, (size_t)COLUMN_LENGTH)});
}

size_t SELECT_PACKETS(struct rte_mbuf **group, struct rte_mbuf *const *packets, size_t count,
                      uint64_t chosen)
{
	return simd_select_pointers((void **)group, (void *const *)packets, count, chosen);
}
