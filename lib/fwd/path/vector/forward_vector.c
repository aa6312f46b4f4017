/* The vector stages in order. This file is compiled once for each variant, as FORWARD_BURST. */
#include "fwd/path/vector/check.h"
#include "fwd/path/vector/gather.h"
#include "fwd/path/vector/lookup.h"
#include "fwd/path/vector/rewrite.h"

/* Returns false, having changed nothing, unless all the packets are of `family` and for the port.
 */
static __rte_always_inline bool
forward_family(enum ip_family family, const struct forwarder *forwarder, struct ingress ingress,
               struct rte_mbuf *const *packets, fate_t *fates, unsigned count)
{
	struct batch batch;
	bool padded;

	if (!gather(&batch, family, forwarder->fib, ingress, packets, count))
		return false;
	padded = check(&batch, family, count);
	look_up(&batch, family, forwarder->fib, count);
	rewrite(&batch, family, forwarder, ingress, packets, fates, count);
	if (padded)
		trim(&batch, packets, count);
	return true;
}

static bool forward_alike(enum ip_family family, const struct forwarder *forwarder,
                          struct ingress ingress, struct rte_mbuf *const *packets, fate_t *fates,
                          unsigned count)
{
	if (count == 0 || !ingress_is_fast(ingress, family))
		return false;
	/* Each call makes a copy of the stages in which the family is a constant. */
	return family == IPV4 ? forward_family(IPV4, forwarder, ingress, packets, fates, count)
	                      : forward_family(IPV6, forwarder, ingress, packets, fates, count);
}

/* Regroups the burst as IPv4, IPv6 and the rest, and counts each group. */
static void sort_by_family(struct burst *burst, struct ingress ingress, unsigned counts[3])
{
	__m128i ipv4 = ethernet_pattern(ingress, IPV4), ipv6 = ethernet_pattern(ingress, IPV6);
	struct rte_mbuf *groups[2][BURST_MAX];
	size_t fours = 0, sixes = 0;

	for (size_t i = 0, count = burst->count; i < count; i++) {
		struct rte_mbuf *packet = burst->packets[i];
		const uint8_t *frame = rte_pktmbuf_mtod(packet, const uint8_t *);

		burst->packets[fours] = groups[0][sixes] = groups[1][i - fours - sixes] = packet;
		fours += _mm_testz_si128(ethernet_difference(frame, ipv4), ethernet_mask());
		sixes += _mm_testz_si128(ethernet_difference(frame, ipv6), ethernet_mask());
	}
	counts[0] = fours;
	counts[1] = sixes;
	counts[2] = burst->count - fours - sixes;
	memcpy(&burst->packets[fours], groups[0], sixes * sizeof(struct rte_mbuf *));
	memcpy(&burst->packets[fours + sixes], groups[1], counts[2] * sizeof(struct rte_mbuf *));
}

void FORWARD_BURST(const struct forwarder *forwarder, struct ingress ingress, struct burst *burst)
{
	const uint8_t *leader = rte_pktmbuf_mtod(burst->packets[0], const uint8_t *);
	enum ip_family guess = read_be16(leader + FRAME_TYPE) == RTE_ETHER_TYPE_IPV6 ? IPV6 : IPV4;
	unsigned counts[3], first = 0;

	if (likely(forward_alike(guess, forwarder, ingress, burst->packets, burst->fates,
	                         burst->count)))
		return;
	sort_by_family(burst, ingress, counts);
	for (unsigned group = 0; group < RTE_DIM(counts); first += counts[group++]) {
		if (group < IP_FAMILIES &&
		    forward_alike(group, forwarder, ingress, &burst->packets[first],
		                  &burst->fates[first], counts[group]))
			continue;
		for (unsigned i = first; i < first + counts[group]; i++)
			burst->fates[i] = forward_packet(forwarder, ingress, burst->packets[i]);
	}
}
