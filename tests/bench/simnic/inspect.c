/* Every frame names its own right next hop, so judging it needs no routing table. */
#include <rte_cycles.h>
#include <rte_ip.h>

#include "queue.h"

static bool is_intact(const struct rte_mbuf *packet, const uint8_t *template, bool ipv6,
                      bool timestamps)
{
	const uint8_t *frame = rte_pktmbuf_mtod(packet, const uint8_t *);
	const struct layout at = layout_of(ipv6);
	uint8_t expected[HEAD], seal = 0;

	memcpy(expected, template, HEAD);
	memcpy(expected, frame, 2 * RTE_ETHER_ADDR_LEN);
	memcpy(expected + at.sealed, frame + at.sealed, at.sealed_size);
	if (timestamps)
		memcpy(expected + at.timestamp, frame + at.timestamp, sizeof(uint64_t));
	if (!ipv6)
		memcpy(expected + L3 + 10, frame + L3 + 10, 2);
	for (unsigned i = 0; i < at.sealed_size; i++)
		seal += frame[at.sealed + i];
	expected[at.ttl] = frame[at.ttl];
	expected[at.tag] = frame[at.tag];
	expected[at.tag + 1] = seal;
	return packet->pkt_len == frame_length(template) &&
	       memcmp(frame, expected, at.tag + 2) == 0;
}

static __rte_always_inline unsigned judge(const struct place *place, const struct rte_mbuf *packet,
                                          const bool ipv6)
{
	const uint8_t *frame = rte_pktmbuf_mtod(packet, const uint8_t *);
	const struct traffic_file *file = place->traffic.file;
	const struct layout at = layout_of(ipv6);
	const uint8_t tag = frame[at.tag], leeway = TAG_HOP & ~file->hop_mask;
	const uint8_t hop = (tag & file->hop_mask) | (frame[5] & leeway);
	const uint8_t neighbor[] = {2, 0, 0, 0, 1, hop};
	unsigned ingress = frame[at.source_port + 1] % PORTS;
	const uint8_t *template = file->templates[ingress][tag >> TAG_KIND_SHIFT];
	const uint8_t *own_mac = file->templates[place->port][0];
	unsigned verdict = INTACT | (ingress != place->port ? CROSSED : 0);

	if (!is_intact(packet, template, ipv6, place->panel->timestamps))
		return 0;
	if (((tag ^ place->port) & file->hop_mask) % PORTS != 0)
		return verdict;
	if ((tag & TAG_BAD) != 0 || hop % PORTS != place->port ||
	    frame[at.ttl] != template[at.ttl] - 1 ||
	    (!ipv6 && rte_raw_cksum(frame + L3, sizeof(struct rte_ipv4_hdr)) != 0xffff) ||
	    memcmp(frame, neighbor, RTE_ETHER_ADDR_LEN) != 0 ||
	    memcmp(frame + RTE_ETHER_ADDR_LEN, own_mac, RTE_ETHER_ADDR_LEN) != 0)
		return verdict | ROUTED;
	return verdict | ROUTED | REWRITTEN;
}

/* Whether they differ only in MACs, TTL and the IPv4 header's checksum. */
static bool is_same_packet(const uint8_t *frame, const uint8_t *other, bool ipv6)
{
	const size_t type = L3 - 2, ttl = layout_of(ipv6).ttl, source = ipv6 ? L3 + 8 : L3 + 12;

	return memcmp(frame + type, other + type, ttl - type) == 0 &&
	       (ipv6 || frame[ttl + 1] == other[ttl + 1]) &&
	       memcmp(frame + source, other + source, whole_layout_of(ipv6).length - source) == 0;
}

static unsigned judge_whole(const struct place *place, const struct rte_mbuf *packet)
{
	const uint8_t *frame = rte_pktmbuf_mtod(packet, const uint8_t *), *arrived, *right;
	const bool ipv6 = place->traffic.mix == ONLY_IPV6;
	const struct whole_layout at = whole_layout_of(ipv6);
	const size_t per_port = place->traffic.file->flows_per_port;
	unsigned verdict, tag;
	uint32_t index;

	memcpy(&index, frame + at.length - sizeof(index), sizeof(index));
	if (packet->pkt_len != at.length || index >= PORTS * per_port)
		return 0;
	arrived = place->traffic.whole_frames + (size_t)index * at.slot;
	right = arrived + PORTS * per_port * at.slot;
	tag = right[at.slot - 1];
	if (!is_same_packet(frame, arrived, ipv6) && !is_same_packet(frame, right, ipv6))
		return 0;
	verdict = INTACT | (index / per_port != place->port ? CROSSED : 0);
	if (tag % PORTS != place->port)
		return verdict;
	if ((tag & TAG_BAD) != 0 || memcmp(frame, right, at.length) != 0)
		return verdict | ROUTED;
	return verdict | ROUTED | REWRITTEN;
}

static unsigned latency_bucket(const uint8_t *frame)
{
	uint64_t arrived, nanoseconds;
	unsigned shift;

	memcpy(&arrived, frame + layout_of(frame_is_ipv6(frame)).timestamp, sizeof(arrived));
	nanoseconds = (double)(rte_rdtsc() - arrived) * NS_PER_S / rte_get_tsc_hz();
	shift = rte_fls_u64(nanoseconds / (2 * BUCKETS_PER_OCTAVE));
	return RTE_MIN(shift * BUCKETS_PER_OCTAVE + (nanoseconds >> shift), LATENCY_BUCKETS - 1ul);
}

/* A router also sends ARP, neighbour discovery and multicast reports of its own. */
static bool is_chatter(const uint8_t *frame)
{
	static const uint8_t arp[] = {0x08, 0x06}, ipv6_multicast[] = {0x33, 0x33};

	return memcmp(frame + L3 - 2, arp, 2) == 0 ||
	       (memcmp(frame, ipv6_multicast, 2) == 0 && frame[L3 + 24] == 0xff);
}

void inspect(const struct place *place, const struct rte_mbuf *packet)
{
	const uint8_t *frame = rte_pktmbuf_mtod(packet, const uint8_t *);

	if (is_chatter(frame))
		return;
	if (place->traffic.whole_frames != NULL) {
		place->counters->verdicts[judge_whole(place, packet)]++;
		return;
	}
	place->counters->verdicts[frame_is_ipv6(frame) ? judge(place, packet, true)
	                                               : judge(place, packet, false)]++;
	if (place->panel->timestamps)
		place->counters->latency[latency_bucket(frame)]++;
}
