/* Conntrack's work for one packet: whether its flow carries it, and what it does to that flow. */
#include "fwd/forward/flow_pass.h"

enum {
	/* How far a RST may be past the other side's last ACK: Linux's own largest usual window. */
	RESET_WINDOW = 1 << 22,
};

/* A packet on its way through flow_pass_track(). */
struct tracked_packet {
	struct filter_pass *pass;
	size_t i;
	struct ip_packet ip;
	const uint8_t *transport;
	uint8_t tcp_flags; /* of TCP_STATE_FLAGS; ACK for any other protocol */
	struct flow *flow, *opposite;
	unsigned gate;
};

static uint32_t tcp_header_bytes(const uint8_t *transport)
{
	return (((const struct rte_tcp_hdr *)transport)->data_off >> 4) * 4;
}

/* A SYN starts a connection anew, and conntrack calls the other mixes of flags invalid. */
static bool is_sound_segment(struct tracked_packet *packet)
{
	const struct rte_tcp_hdr *tcp = (const void *)ip_transport(&packet->ip, TCP_HEADER_BYTES);

	if (tcp == NULL || tcp_header_bytes(packet->transport) < TCP_HEADER_BYTES ||
	    tcp_header_bytes(packet->transport) > packet->ip.transport.size)
		return false;
	packet->tcp_flags = tcp->tcp_flags & TCP_STATE_FLAGS;
	if ((packet->tcp_flags & ~RTE_TCP_ACK_FLAG) == RTE_TCP_RST_FLAG)
		return !(tcp->tcp_flags & RTE_TCP_URG_FLAG);
	return (packet->tcp_flags & ~RTE_TCP_FIN_FLAG) == RTE_TCP_ACK_FLAG;
}

/*
 * The checksum is added up where that is rare: for an echo, for a segment that ends a connection,
 * and where the NIC finds fault with it, as some do wrongly.
 */
static bool is_sound(struct tracked_packet *packet)
{
	const struct rte_udp_hdr *udp = (const void *)ip_transport(&packet->ip, UDP_HEADER_BYTES);
	const uint64_t verdict =
		packet->pass->slice.packets[packet->i]->ol_flags & RTE_MBUF_F_RX_L4_CKSUM_MASK;
	bool is_suspect = verdict == RTE_MBUF_F_RX_L4_CKSUM_BAD;

	switch (packet->ip.transport.protocol) {
	case IPPROTO_TCP:
		if (!is_sound_segment(packet))
			return false;
		is_suspect |= packet->tcp_flags != RTE_TCP_ACK_FLAG &&
		              verdict != RTE_MBUF_F_RX_L4_CKSUM_NONE;
		break;
	case IPPROTO_UDP:
		if (udp == NULL || rte_be_to_cpu_16(udp->dgram_len) < UDP_HEADER_BYTES ||
		    rte_be_to_cpu_16(udp->dgram_len) > packet->ip.transport.size)
			return false;
		is_suspect &= udp->dgram_cksum != 0;
		break;
	default:
		is_suspect = true;
	}
	return !is_suspect || ip_has_right_checksum(&packet->ip, packet->transport);
}

static uint32_t find_flow(const struct flow_table *table, const struct tracked_packet *packet)
{
	const struct flow_tuple tuple = ip_flow_tuple(&packet->ip, packet->transport);

	return flow_table_find(table, &tuple);
}

/* Notes whether the packet must wait for earlier ones of its flow, and for how long. */
static void keep_order(const struct tracked_packet *packet)
{
	struct flow_columns *columns = &packet->pass->flows;
	const struct hold_tickets *tickets = &packet->pass->forwarder->tickets;
	_Atomic uint8_t *ticket = &flow_columns_entry(columns, packet->i)
	                                   ->tickets[columns->numbers[packet->i] % FLOW_DIRECTIONS];
	uint8_t own;

	if (packet->pass->inspection.is_trial || !(packet->gate & (GATE_FRESH | GATE_HELD)))
		return;
	own = atomic_load_explicit(ticket, memory_order_relaxed);
	if (packet->gate & GATE_FRESH) {
		own = tickets->open;
		atomic_store_explicit(ticket, own, memory_order_relaxed);
		packet->flow->gate |= GATE_HELD;
		packet->flow->gate &= ~GATE_FRESH;
	}
	if (ticket_is_waiting(tickets, own)) {
		columns->masks.waiting |= bit_of(packet->i);
		columns->tickets[packet->i] = own;
	} else {
		packet->flow->gate &= ~GATE_HELD;
	}
}

/* From now on both directions go through Linux, until the conntrack thread knows the outcome. */
static void divert(const struct tracked_packet *packet)
{
	if (packet->pass->inspection.is_trial || packet->gate & GATE_DIVERTED)
		return;
	packet->flow->gate |= GATE_DIVERTED;
	packet->opposite->gate |= GATE_DIVERTED;
}

static void set_state(const struct tracked_packet *packet, uint32_t word)
{
	packet->pass->inspection.columns[FIELD_CT][packet->i] = word;
	packet->pass->inspection.traits[TRAIT_CT_KNOWN] |= bit_of(packet->i);
}

static enum ip_conntrack_info flow_state(unsigned status)
{
	if (status & IPS_SEEN_REPLY)
		return IP_CT_ESTABLISHED;
	return status & IPS_EXPECTED ? IP_CT_RELATED : IP_CT_NEW;
}

static void carry(const struct tracked_packet *packet)
{
	struct flow_columns *columns = &packet->pass->flows;
	const unsigned status = packet->flow->status;
	const size_t i = packet->i;

	set_state(packet, ct_word(NF_CT_STATE_BIT(flow_state(status)),
	                          columns->numbers[i] % FLOW_DIRECTIONS, status));
	columns->masks.carried |= bit_of(i);
	columns->masks.echoes |= ip_is_echo(&packet->ip) ? bit_of(i) : 0;
	if (packet->pass->inspection.program->needs.translates && status & IPS_NAT_MASK) {
		columns->masks.translated |= bit_of(i);
		flow_columns_read_translation(columns, i, packet->ip.family);
	}
	keep_order(packet);
}

static void punt_in_order(const struct tracked_packet *packet, enum reason reason)
{
	keep_order(packet);
	flow_pass_punt(packet->pass, packet->i, reason);
}

/*
 * Linux has missed the connection's sequence numbers, so they are checked here. As with conntrack,
 * a RST ends the entry if it is what the other side awaits (RFC 5961 3.2), or follows the sender's
 * last segment, or answers a SYN. Any other in the window passes, and leaves the entry a shorter
 * life.
 */
static void track_reset(const struct tracked_packet *packet)
{
	const struct flow *own = packet->flow, *other = packet->opposite;
	const uint32_t sequence =
		rte_be_to_cpu_32(((const struct rte_tcp_hdr *)packet->transport)->sent_seq);
	const bool follows = own->used_at != 0 && sequence == own->end;
	const bool knows_window = other->used_at != 0;
	const uint32_t ahead = sequence - other->ack;

	if (packet->gate & GATE_ASKED ||
	    (knows_window ? ahead == 0 || (follows && ahead < RESET_WINDOW) : follows)) {
		divert(packet);
		punt_in_order(packet, PUNT_FLOW_RESET);
	} else if (!knows_window || packet->gate & GATES_SHUT) {
		punt_in_order(packet, PUNT_FLOW);
	} else if (follows || ahead < RESET_WINDOW) {
		if (own->used_at != 0 && !follows && !packet->pass->inspection.is_trial) {
			flow_note_segment(packet->flow, own->ack, other->ack + RESET_WINDOW);
			packet->flow->used_at = packet->pass->flows.now;
		}
		carry(packet);
	} else {
		set_state(packet, NF_CT_STATE_INVALID_BIT);
		packet->pass->flows.masks.bad_resets |= bit_of(packet->i);
	}
}

/* Linux no longer checks windows, so it would let a FIN from an earlier connection close this. */
static bool is_stray_fin(const struct tracked_packet *packet)
{
	const struct flow *own = packet->flow, *other = packet->opposite;
	uint32_t sequence;

	if (!(packet->tcp_flags & RTE_TCP_FIN_FLAG) || packet->gate & GATES_SHUT ||
	    other->used_at == 0)
		return false;
	sequence = rte_be_to_cpu_32(((const struct rte_tcp_hdr *)packet->transport)->sent_seq);
	return sequence - other->ack + RESET_WINDOW >= 2 * RESET_WINDOW && sequence != own->end;
}

/* A RST, a stray FIN and a first reply do not count as a use: none may prolong the entry. */
static void count_packet(const struct tracked_packet *packet)
{
	const struct rte_tcp_hdr *tcp = (const void *)packet->transport;
	struct flow *flow = packet->flow;
	const bool is_use = !(packet->tcp_flags & RTE_TCP_RST_FLAG ||
	                      packet->gate & GATE_UNREPLIED || is_stray_fin(packet));

	if (is_use && packet->ip.transport.protocol == IPPROTO_TCP)
		flow_note_segment(flow, rte_be_to_cpu_32(tcp->recv_ack),
		                  rte_be_to_cpu_32(tcp->sent_seq) + packet->ip.transport.size -
		                          tcp_header_bytes(packet->transport) +
		                          (packet->tcp_flags & RTE_TCP_FIN_FLAG));
	flow_use(flow, packet->ip.length, is_use ? packet->pass->flows.now : flow->used_at);
	if (is_use && packet->ip.transport.protocol == IPPROTO_TCP && tcp->rx_win == 0)
		atomic_store_explicit(
			&flow_columns_entry(&packet->pass->flows, packet->i)->zero_window_at,
			flows_packets(flow, packet->opposite), memory_order_relaxed);
}

/* A flow that is about to open stays in the class of its earlier packets, and so behind them. */
static void track_known(const struct tracked_packet *packet)
{
	/* The entry would have to come from memory, and an ordinary packet does not need it. */
	const bool is_ordinary =
		!(packet->gate & GATES_SHUT) && packet->tcp_flags == RTE_TCP_ACK_FLAG;
	const unsigned flags =
		is_ordinary ? 0 : flow_columns_entry(&packet->pass->flows, packet->i)->flags;

	if (packet->gate & GATE_UNREPLIED && !(flags & ENTRY_HELPED)) {
		divert(packet);
		flow_pass_punt(packet->pass, packet->i, PUNT_FIRST_REPLY);
	} else if (packet->tcp_flags & RTE_TCP_RST_FLAG && flags & ENTRY_LIBERAL &&
	           !(flags & ENTRY_HELPED)) {
		track_reset(packet);
	} else if (is_ordinary && flow_is_unanswered(packet->flow, packet->opposite)) {
		flow_pass_punt(packet->pass, packet->i, PUNT_UNANSWERED);
	} else if (!(packet->gate & GATES_SHUT)) {
		if (is_ordinary || is_stray_fin(packet)) {
			carry(packet);
			return;
		}
		divert(packet);
		punt_in_order(packet, PUNT_FLOW);
	} else if (flags & (ENTRY_HELPED | ENTRY_CLOSING) ||
	           (packet->ip.transport.protocol == IPPROTO_TCP && packet->gate & GATE_DIVERTED)) {
		punt_in_order(packet, PUNT_FLOW);
	} else {
		/* What follows a FIN must not take the fast path, even if the flow opens just now.
		 */
		if (packet->tcp_flags != RTE_TCP_ACK_FLAG)
			divert(packet);
		flow_pass_punt(packet->pass, packet->i,
		               packet->gate & GATE_FRESH ? PUNT_NEW_FLOW : PUNT_FLOW);
	}
}

/*
 * A SYN is Linux's, with or without a flow. If it meets one, both ends may have lost that
 * connection, and the RST that refuses the new one has nothing to do with its numbers.
 */
static void track_opening(const struct tracked_packet *packet)
{
	struct flow_columns *columns = &packet->pass->flows;
	const uint32_t number =
		packet->tcp_flags == RTE_TCP_SYN_FLAG && !packet->pass->inspection.is_trial
			? find_flow(columns->table, packet)
			: 0;

	if (number != 0)
		flow_opposite(flow_table_flow(columns->table, number))->gate |= GATE_ASKED;
	if (packet->tcp_flags == (RTE_TCP_SYN_FLAG | RTE_TCP_ACK_FLAG))
		columns->masks.syn_acks |= bit_of(packet->i);
}

/* Not a bare SYN, so that a flood of those displaces no handshake that is ending. */
static void note_without_flow(const struct tracked_packet *packet)
{
	struct flow_tuple tuple;

	if (packet->ip.transport.protocol != IPPROTO_TCP ||
	    !(packet->tcp_flags & RTE_TCP_ACK_FLAG) ||
	    ip_transport(&packet->ip, TCP_HEADER_BYTES) == NULL ||
	    packet->pass->inspection.is_trial)
		return;
	tuple = ip_flow_tuple(&packet->ip, packet->transport);
	recent_tuples_note(packet->pass->inspection.fib->recent_tuples, &tuple);
}

void flow_pass_track(struct filter_pass *pass, size_t i)
{
	const struct inspection *inspection = &pass->inspection;
	struct flow_columns *columns = &pass->flows;
	struct tracked_packet packet = {
		pass, i,
		ip_parse(inspection->headers[i], inspection->lengths[i], inspection->family),
		.tcp_flags = RTE_TCP_ACK_FLAG};
	const uint8_t protocol = packet.ip.transport.protocol;
	uint32_t number;

	if (packet.ip.transport.is_fragment ||
	    (protocol != IPPROTO_TCP && protocol != IPPROTO_UDP && !ip_is_echo(&packet.ip))) {
		columns->masks.unusual |= bit_of(i);
		return;
	}
	packet.transport = packet.ip.header + packet.ip.transport.offset;
	number = columns->table != NULL && is_sound(&packet) ? find_flow(columns->table, &packet)
	                                                     : 0;
	if (packet.tcp_flags & RTE_TCP_SYN_FLAG)
		track_opening(&packet);
	if (number == 0) {
		note_without_flow(&packet);
		return;
	}
	packet.flow = flow_table_flow(columns->table, number);
	packet.opposite = flow_opposite(packet.flow);
	packet.gate = packet.flow->gate;
	if (packet.gate & GATE_GONE)
		return;
	columns->masks.found |= bit_of(i);
	columns->flows[i] = packet.flow;
	columns->numbers[i] = number;
	track_known(&packet);
	if (inspection->is_trial)
		return;
	count_packet(&packet);
	if (packet.gate & GATE_ASKED && !(packet.tcp_flags & RTE_TCP_RST_FLAG))
		packet.flow->gate &= ~GATE_ASKED;
}
