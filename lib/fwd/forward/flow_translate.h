/*
 * NAT. Rules and routing see a translation in the columns, from the place on at which Linux makes
 * it. A frame gets it only when it leaves.
 */
#pragma once

#include "fwd/forward/flow_lookup.h"
#include "fwd/forward/stage_rewrite.h"
#include "fwd/packet/checksum.h"

/* Takes the chosen bits of each lane from `from`. */
static inline void patch_lanes(uint32_t *column, const uint32_t *from, size_t first, lanes_t chosen)
{
	LANES_AT(column, first) ^= (LANES_AT(column, first) ^ LANES_AT(from, first)) & chosen;
}

/* Of translated packets: those of a connection with DNAT, and the replies of one with SNAT. */
static inline uint64_t find_new_destinations(const struct inspection *inspection)
{
	uint64_t found = 0;

	for (size_t first = 0; first < inspection_count(inspection); first += LANES) {
		const lanes_t words = LANES_AT(inspection->columns[FIELD_CT], first);
		const lanes_t is_reply = words << (31 - CT_DIRECTION_SHIFT);
		const lanes_t has_snat = words << (31 - CT_STATUS_SHIFT - IPS_SRC_NAT_BIT);
		const lanes_t has_dnat = words << (31 - CT_STATUS_SHIFT - IPS_DST_NAT_BIT);

		found |= lanes_signs((is_reply & has_snat) | (~is_reply & has_dnat)) << first;
	}
	return found;
}

/* An echo has no ports. Its identifier has no column either, so it counts as changed at once. */
static __rte_always_inline void translate_columns(struct filter_pass *pass, enum ip_family family,
                                                  bool is_source)
{
	struct inspection *inspection = &pass->inspection;
	struct flow_columns *flows = &pass->flows;
	const uint64_t packets =
		flows->masks.translated & inspection->live &
		(is_source ? UINT64_MAX : find_new_destinations(inspection) | flows->masks.echoes);
	const uint64_t with_ports = packets & ~flows->masks.echoes;
	const size_t count = inspection_count(inspection);

	if (packets == 0)
		return;
	FOR_EACH_BIT(i, is_source ? packets : 0)
		flow_columns_read_address(flows, i, family, true);
	for (size_t first = 0; first < count; first += LANES) {
		patch_lanes(inspection->columns[FIELD_TRANSPORT], flows->ports, first,
		            lanes_of_mask(with_ports, first) & (is_source ? 0xffff0000 : 0xffff));
#pragma GCC unroll 4
		for (unsigned word = 0; word < address_words(family); word++)
			patch_lanes(inspection->columns[address_field(family, is_source) + word],
			            flows->address[word], first, lanes_of_mask(packets, first));
	}
	inspection->traits[TRAIT_UNTRANSLATED] &= ~packets;
	inspection_forget(inspection);
}

/* Returns what the sum of the transport's checksum grows by, once `ports` are written too. */
static __rte_always_inline uint16_t write_addresses(uint8_t *header, const struct flow *flow,
                                                    enum ip_family family, uint32_t ports)
{
	loose_uint16_t *checksum = (loose_uint16_t *)(header + IPV4_CHECKSUM - FRAME_IP);

	if (family == IPV4) {
		*checksum = checksum_mend(*checksum, flow->ipv4.ip_delta);
		memcpy(header + IPV4_SOURCE - FRAME_IP, &flow->ipv4.leaves, 2 * sizeof(uint32_t));
		return flow->ipv4.transport_delta;
	}
	memcpy(header + IPV6_SOURCE - FRAME_IP, flow_new_address(flow, IPV6, true),
	       IP_ADDRESS_BYTES);
	memcpy(header + IPV6_DESTINATION - FRAME_IP, flow_new_address(flow, IPV6, false),
	       IP_ADDRESS_BYTES);
	return checksum_delta(checksum_change(flow_old_addresses(flow, IPV6),
	                                      flow_old_addresses(flow_opposite(flow), IPV6),
	                                      2L * IP_ADDRESS_BYTES) +
	                      checksum_change(&flow->ipv6.ports, &ports, sizeof(ports)));
}

/* RFC 768: a zero checksum means none, so a computed zero is sent as all ones. */
static __rte_always_inline void write_ports(uint8_t *transport, uint32_t ports, uint16_t delta,
                                            bool is_udp)
{
	loose_uint16_t *checksum =
		(loose_uint16_t *)(transport + (is_udp ? offsetof(struct rte_udp_hdr, dgram_cksum)
	                                               : offsetof(struct rte_tcp_hdr, cksum)));
	const uint16_t old = *checksum, new = checksum_mend(old, delta);

	*(loose_uint32_t *)transport = ports;
	if (is_udp && unlikely(old == 0 || new == 0))
		*checksum = old == 0 ? 0 : UINT16_MAX;
	else
		*checksum = new;
}

static inline void write_echo(uint8_t *transport, uint32_t ports, uint16_t delta)
{
	loose_uint16_t *checksum = (loose_uint16_t *)(transport + ECHO_CHECKSUM);

	*checksum = checksum_mend(*checksum, delta);
	*(loose_uint16_t *)(transport + ECHO_IDENTIFIER) = ports >> 16;
}

/*
 * Translates packets of one protocol, or echoes for IPPROTO_ICMP. With `is_direct` it does the rest
 * of the rewrite too, so that a frame is visited once. IPv4 with options is never sent.
 */
static __rte_always_inline void write_translations(const struct filter_pass *pass, uint64_t packets,
                                                   enum ip_family family, uint8_t protocol,
                                                   bool is_direct)
{
	const struct inspection *inspection = &pass->inspection;
	verdict_t *verdicts = pass->slice.verdicts;

	FOR_EACH_BIT(i, packets) {
		const struct adjacency *adjacency = inspection->adjacencies[i];
		const struct flow *flow = pass->flows.flows[i];
		uint8_t *header = inspection->headers[i];
		uint8_t *transport = header + (family == IPV4 ? sizeof(struct rte_ipv4_hdr)
		                                              : inspection->transport_offsets[i]);
		const uint32_t ports = flow_new_ports(flow, family, protocol == IPPROTO_ICMP);
		uint16_t delta;

		/* This comes first: the parse stage has passed only the old checksum for it. */
		if (is_direct) {
			verdicts[i] = adjacency->port;
			rewrite_frame(header - FRAME_IP, family, row_at(adjacency, 0));
		}
		delta = write_addresses(header, flow, family, ports);
		if (protocol == IPPROTO_ICMP)
			write_echo(transport, ports, delta);
		else
			write_ports(transport, ports, delta, protocol == IPPROTO_UDP);
	}
}

/* checksum_mend() for each lane. A delta may have up to 17 bits. */
static inline lanes_t mend_lanes(lanes_t checksums, lanes_t deltas)
{
	return ~lanes_add_halves(lanes_add_halves((~checksums & UINT16_MAX) + deltas)) & UINT16_MAX;
}

/* Words of IPv4 packets as they leave, and as they lie in a frame. */
struct mended_words {
	column_t ttls;      /* with the protocol and the header's checksum */
	column_t datagrams; /* UDP's length and checksum */
};

static inline void mend_words(const struct filter_pass *pass, struct mended_words *mended)
{
	const uint32_t ttl_delta = UINT16_MAX - 0x100;
	const column_t *columns = pass->inspection.columns;

	for (size_t first = 0; first < inspection_count(&pass->inspection); first += LANES) {
		const lanes_t deltas = LANES_AT(pass->flows.deltas, first);
		const lanes_t ttl = LANES_AT(columns[IPV4_TTL_FIELD], first);
		const lanes_t datagram = LANES_AT(columns[FIELD_TRANSPORT + 1], first);
		lanes_t checksum = mend_lanes(datagram, deltas & UINT16_MAX);

		checksum = (checksum | (lanes_t)(checksum == 0) >> 16) &
		           (lanes_t)((datagram & UINT16_MAX) != 0);
		LANES_AT(mended->ttls, first) = lanes_reverse_bytes(
			(ttl & ~UINT16_MAX) | mend_lanes(ttl, (deltas >> 16) + ttl_delta));
		LANES_AT(mended->datagrams, first) =
			lanes_reverse_bytes((datagram & ~UINT16_MAX) | checksum);
	}
}

/*
 * The whole rewrite of direct IPv4 packets of TCP or UDP. From the TTL to the ports, a packet lies
 * as its flow does, so one store writes all that.
 */
static __rte_always_inline void write_ipv4_rows(const struct filter_pass *pass, uint64_t packets,
                                                const struct mended_words *mended, bool is_udp,
                                                bool has_sole_way)
{
	const struct inspection *inspection = &pass->inspection;
	verdict_t *verdicts = pass->slice.verdicts;
	const row_t macs = has_sole_way ? row_at(pass->sole_way, 0) : (row_t){0};

	FOR_EACH_BIT(i, packets) {
		const struct flow *flow = pass->flows.flows[i];
		uint8_t *frame = inspection->headers[i] - FRAME_IP;
		loose_uint16_t *tcp_checksum =
			(loose_uint16_t *)(frame + IPV4_PAYLOAD +
		                           offsetof(struct rte_tcp_hdr, cksum));

		if (!has_sole_way)
			verdicts[i] = inspection->adjacencies[i]->port;
		write_macs(frame, has_sole_way ? macs : row_at(inspection->adjacencies[i], 0));
		row_store(frame + IPV4_TTL,
		          row_with_first_word(row_at(flow, offsetof(struct flow, ipv4.for_ttl)),
		                              mended->ttls[i]));
		if (is_udp)
			*(loose_uint32_t *)(frame + IPV4_PAYLOAD + sizeof(uint32_t)) =
				mended->datagrams[i];
		else
			*tcp_checksum = checksum_mend(*tcp_checksum, flow->ipv4.transport_delta);
	}
}

static __rte_always_inline void translate_frames(const struct filter_pass *pass, uint64_t packets,
                                                 enum ip_family family, bool is_direct)
{
	const uint64_t echoes = packets & pass->flows.masks.echoes;
	const uint64_t udp =
		packets & column_equal(pass->inspection.columns[FIELD_PROTOCOL],
	                               inspection_count(&pass->inspection), IPPROTO_UDP);
	const uint64_t tcp = packets & ~udp & ~echoes;
	struct mended_words mended;

	if (family == IPV4 && is_direct) {
		mend_words(pass, &mended);
		if (pass->sole_way != NULL) {
			write_ipv4_rows(pass, udp, &mended, true, true);
			write_ipv4_rows(pass, tcp, &mended, false, true);
		} else {
			write_ipv4_rows(pass, udp, &mended, true, false);
			write_ipv4_rows(pass, tcp, &mended, false, false);
		}
	} else {
		write_translations(pass, udp, family, IPPROTO_UDP, is_direct);
		write_translations(pass, tcp, family, IPPROTO_TCP, is_direct);
	}
	write_translations(pass, echoes, family, IPPROTO_ICMP, is_direct);
}
