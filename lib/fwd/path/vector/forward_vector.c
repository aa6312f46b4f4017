/* The vector stages in order. This file is compiled once for each variant, as FORWARD_BURST. */
#include "fwd/path/vector/check.h"
#include "fwd/path/vector/gather.h"
#include "fwd/path/vector/rewrite.h"
#include "fwd/path/vector/sources.h"

/* Consecutive packets of a burst. */
struct run {
	struct rte_mbuf **packets;
	fate_t *fates;
	unsigned count;
};

/* Returns false, having changed nothing, unless all the packets fit the pattern of `shape`. */
static __rte_always_inline bool run_stages(struct shape shape, const struct forwarder *forwarder,
                                           struct ingress ingress, struct run run)
{
	const struct fib *fib = forwarder->fib;
	const struct prefix_table *table = &fib->tables[shape.family];
	struct pattern pattern = pattern_of(shape, ingress);
	lanes_t padded = {0};
	struct batch batch;
	size_t first = 0;

	batch.filters_sources = !shape.tagged && ingress.rp_filter != RP_FILTER_OFF;
	/* Checks lag by one group, so that they hide the cache misses of those that follow. */
	do {
		expect(run.packets, first + AHEAD, run.count);
		if (!gather(&batch, shape, pattern, run.packets, first, run.count))
			return false;
		if (shape.tagged)
			enter_vlans(&batch, shape.family, fib, ingress.port, first, run.count);
		if (first > 0)
			padded |= check(&batch, shape.family, first - LANES);
		first += LANES;
	} while (first < run.count);
	padded |= check(&batch, shape.family, first - LANES);
	if (is_looked_up_last(shape))
		begin_lookups(&batch.to, table, run.count);
	if (shape.family == IPV4 && batch.filters_sources)
		check_reverse_paths(&batch, shape.tagged, fib, ingress, run.count);
	else if (shape.family == IPV4)
		suspect_own_sources(&batch, fib, run.count);
	if (!is_looked_up_last(shape))
		look_up(&batch.to, table, batch.frames, destination_offset(shape.family),
		        run.count);
	rewrite(&batch, shape, forwarder, ingress, run.packets, run.fates, run.count);
	if (lanes_any(padded) && !shape.tagged)
		trim(&batch, run.packets, run.count);
	return true;
}

/* Each call makes a copy of the stages in which the shape is a constant. */
static bool forward_alike(struct shape shape, const struct forwarder *forwarder,
                          struct ingress ingress, struct run run)
{
	if (shape.tagged)
		return shape.family == IPV4
		               ? run_stages((struct shape){IPV4, true}, forwarder, ingress, run)
		               : run_stages((struct shape){IPV6, true}, forwarder, ingress, run);
	if (!ingress_is_fast(ingress, shape.family))
		return false;
	return shape.family == IPV4
	               ? run_stages((struct shape){IPV4, false}, forwarder, ingress, run)
	               : run_stages((struct shape){IPV6, false}, forwarder, ingress, run);
}

static void forward_singly(const struct forwarder *forwarder, struct ingress ingress,
                           struct run run)
{
	for (unsigned i = 0; i < run.count; i++)
		run.fates[i] = forward_packet(forwarder, ingress, run.packets[i]);
}

/* Regroups the packets as IPv4, IPv6 and the rest, and counts the first two. */
static void sort_by_family(struct run run, bool tagged, struct ingress ingress,
                           unsigned counts[IP_FAMILIES])
{
	struct pattern ipv4 = pattern_of((struct shape){IPV4, tagged}, ingress),
		       ipv6 = pattern_of((struct shape){IPV6, tagged}, ingress);
	struct rte_mbuf *groups[2][BURST_MAX];
	size_t fours = 0, sixes = 0;

	for (size_t i = 0; i < run.count; i++) {
		struct rte_mbuf *packet = run.packets[i];
		const uint8_t *frame = frame_past_tag(packet, tagged);

		run.packets[fours] = groups[0][sixes] = groups[1][i - fours - sixes] = packet;
		fours += _mm_testz_si128(pattern_difference(ipv4, frame), ipv4.mask);
		sixes += _mm_testz_si128(pattern_difference(ipv6, frame), ipv6.mask);
	}
	counts[IPV4] = fours;
	counts[IPV6] = sixes;
	memcpy(&run.packets[fours], groups[0], sixes * sizeof(struct rte_mbuf *));
	memcpy(&run.packets[fours + sixes], groups[1],
	       (run.count - fours - sixes) * sizeof(struct rte_mbuf *));
}

/* Forwards the IP packets that are `tagged`, or that are not, and returns what is left. */
static struct run forward_mixed(bool tagged, const struct forwarder *forwarder,
                                struct ingress ingress, struct run run)
{
	unsigned counts[IP_FAMILIES];

	if (run.count == 0)
		return run;
	sort_by_family(run, tagged, ingress, counts);
	for (int family = 0; family < IP_FAMILIES; family++) {
		struct run alike = {run.packets, run.fates, counts[family]};

		if (alike.count > 0 &&
		    !forward_alike((struct shape){family, tagged}, forwarder, ingress, alike))
			forward_singly(forwarder, ingress, alike);
		run = (struct run){run.packets + alike.count, run.fates + alike.count,
		                   run.count - alike.count};
	}
	return run;
}

static struct shape guess_shape(const struct rte_mbuf *packet)
{
	bool tagged = frame_is_tagged(frame_past_tag(packet, false));
	uint16_t type = read_be16(frame_past_tag(packet, tagged) + FRAME_TYPE);

	return (struct shape){type == RTE_ETHER_TYPE_IPV6 ? IPV6 : IPV4, tagged};
}

void FORWARD_BURST(const struct forwarder *forwarder, struct ingress ingress, struct burst *burst)
{
	struct run run = {burst->packets, burst->fates, burst->count};
	struct shape leader = guess_shape(run.packets[0]);

	if (likely(forward_alike(leader, forwarder, ingress, run)))
		return;
	run = forward_mixed(leader.tagged, forwarder, ingress, run);
	run = forward_mixed(!leader.tagged, forwarder, ingress, run);
	forward_singly(forwarder, ingress, run);
}
