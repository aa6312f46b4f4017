/* The vector stages in order. This file is compiled once for each variant, as FORWARD_BURST. */
#include "fwd/forward/vector/rewrite.h"

/* Consecutive packets of a burst. */
struct run {
	struct rte_mbuf **packets;
	verdict_t *verdicts;
	unsigned count;
};

static inline struct run past(struct run run, unsigned count)
{
	return (struct run){run.packets + count, run.verdicts + count, run.count - count};
}

/* Returns false, having changed nothing, unless all the packets have this shape. */
static __rte_always_inline bool run_stages(struct shape shape, const struct forwarder *forwarder,
                                           struct ingress ingress, struct run run, size_t data_off)
{
	const struct fib *fib = forwarder->fib;
	const struct table *table = &fib->tables[shape.family];
	struct frames frames = {run.packets, run.count, data_off, shape.tagged ? TAG_BYTES : 0};
	struct batch batch;
	struct surprises surprises = gather(&batch.to, shape, frames);
	struct checker usual = {shape, true, false, limits_of(shape, ingress), fib, ingress},
		       careful = {shape, false, false, usual.limits, fib, ingress};

	if (!has_shape(surprises, shape))
		return false;
	if (is_looked_up_last(shape))
		begin_lookups(&batch.to, table, run.count);
	else
		look_up(&batch.to, table, frames, destination_offset(shape.family));
	careful.filters_sources = shape.tagged ? enter_vlans(&batch, fib, ingress.port, frames)
	                                       : ingress.rp_filter != RP_FILTER_OFF;
	if (shape.family == IPV4 && careful.filters_sources)
		look_up_sources(&batch, shape, fib, frames);
	if (likely(is_in_place(surprises) && (shape.family == IPV6 || (is_vouched_for(surprises) &&
	                                                               !careful.filters_sources))))
		rewrite(&batch, &usual, forwarder, frames, run.verdicts);
	else
		rewrite(&batch, &careful, forwarder, frames, run.verdicts);
	return true;
}

/* The commonest case is by itself, so that its loops have all the registers and need fewer. */
static __rte_noinline bool forward_ipv4(const struct forwarder *forwarder, struct ingress ingress,
                                        struct rte_mbuf **packets, verdict_t *verdicts,
                                        unsigned count)
{
	return run_stages((struct shape){IPV4, false}, forwarder, ingress,
	                  (struct run){packets, verdicts, count}, RTE_PKTMBUF_HEADROOM);
}

/* Each call makes a copy of the stages in which the shape is a constant. */
static __rte_noinline bool forward_other(struct shape shape, const struct forwarder *forwarder,
                                         struct ingress ingress, struct run run)
{
	size_t data_off = run.packets[0]->data_off;

	if (shape.tagged)
		return shape.family == IPV4 ? run_stages((struct shape){IPV4, true}, forwarder,
		                                         ingress, run, data_off)
		                            : run_stages((struct shape){IPV6, true}, forwarder,
		                                         ingress, run, data_off);
	return shape.family == IPV4
	               ? run_stages((struct shape){IPV4, false}, forwarder, ingress, run, data_off)
	               : run_stages((struct shape){IPV6, false}, forwarder, ingress, run, data_off);
}

static __rte_always_inline bool forward_alike(struct shape shape, const struct forwarder *forwarder,
                                              struct ingress ingress, struct run run)
{
	if (!shape.tagged && !ingress_is_fast(ingress, shape.family))
		return false;
	if (likely(is_looked_up_last(shape) && run.packets[0]->data_off == RTE_PKTMBUF_HEADROOM))
		return forward_ipv4(forwarder, ingress, run.packets, run.verdicts, run.count);
	return forward_other(shape, forwarder, ingress, run);
}

static void forward_singly(const struct forwarder *forwarder, struct ingress ingress,
                           struct run run)
{
	for (unsigned i = 0; i < run.count; i++)
		run.verdicts[i] = forward_packet(forwarder, ingress, run.packets[i]);
}

/* The EtherType: behind the tag if there is to be one, and then 0 if there is none. */
static inline uint16_t type_of(const struct rte_mbuf *packet, bool tagged)
{
	const uint8_t *frame = rte_pktmbuf_mtod(packet, const uint8_t *);

	if (!tagged)
		return read_be16(frame + FRAME_TYPE);
	return frame_is_tagged(frame) ? read_be16(frame + TAG_BYTES + FRAME_TYPE) : 0;
}

/* Regroups the packets as IPv4, IPv6 and the rest, and counts the first two. */
static void sort_by_family(struct run run, bool tagged, unsigned counts[IP_FAMILIES])
{
	struct rte_mbuf *groups[2][BURST_MAX];
	size_t fours = 0, sixes = 0;

	for (size_t i = 0; i < run.count; i++) {
		struct rte_mbuf *packet = run.packets[i];
		uint16_t type = type_of(packet, tagged);

		run.packets[fours] = groups[0][sixes] = groups[1][i - fours - sixes] = packet;
		fours += type == RTE_ETHER_TYPE_IPV4;
		sixes += type == RTE_ETHER_TYPE_IPV6;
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
	sort_by_family(run, tagged, counts);
	for (int family = 0; family < IP_FAMILIES; family++) {
		struct run alike = {run.packets, run.verdicts, counts[family]};

		if (alike.count > 0 &&
		    !forward_alike((struct shape){family, tagged}, forwarder, ingress, alike))
			forward_singly(forwarder, ingress, alike);
		run = past(run, alike.count);
	}
	return run;
}

static struct shape guess_shape(const struct rte_mbuf *packet)
{
	bool tagged = type_of(packet, false) == RTE_ETHER_TYPE_VLAN;

	return (struct shape){type_of(packet, tagged) == RTE_ETHER_TYPE_IPV6 ? IPV6 : IPV4, tagged};
}

void FORWARD_BURST(const struct forwarder *forwarder, struct ingress ingress, struct burst *burst)
{
	struct run run = {burst->packets, burst->verdicts, burst->count};
	struct shape leader = guess_shape(run.packets[0]);

	if (likely(forward_alike(leader, forwarder, ingress, run)))
		return;
	run = forward_mixed(leader.tagged, forwarder, ingress, run);
	run = forward_mixed(!leader.tagged, forwarder, ingress, run);
	forward_singly(forwarder, ingress, run);
}
