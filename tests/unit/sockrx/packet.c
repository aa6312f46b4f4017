#include "packet.h"

#include <arpa/inet.h>
#include <string.h>

#include <rte_ip.h>
#include <rte_tcp.h>

enum {
	LARGEST = 9216
};

static uint8_t pattern_at(int64_t at)
{
	return (uint32_t)at * UINT32_C(2654435761) >> 24;
}

void pattern_fill(void *buffer, int64_t at, size_t size)
{
	for (size_t i = 0; i < size; i++)
		((uint8_t *)buffer)[i] = pattern_at(at + i);
}

bool pattern_matches(const void *buffer, int64_t at, size_t size)
{
	uint8_t difference = 0;

	for (size_t i = 0; i < size; i++)
		difference |= ((const uint8_t *)buffer)[i] ^ pattern_at(at + i);
	return !difference;
}

static struct sockrx_address address_of(const char *text, uint16_t port)
{
	struct sockrx_address address = {strchr(text, ':') ? AF_INET6 : AF_INET, port, {0}};

	inet_pton(address.family, text, address.ip);
	return address;
}

struct sockrx_address server_address(bool ipv6)
{
	return address_of(ipv6 ? "2001:db8::1" : "198.18.0.1", SERVICE_PORT);
}

struct sockrx_address client_address(const struct peer *peer)
{
	struct sockrx_address address =
		address_of(peer->ipv6 ? "2001:db8::2" : "198.18.0.2", peer->port);

	address.ip[peer->ipv6 ? 15 : 3] += peer->host;
	return address;
}

static uint8_t *put(uint8_t *at, uint32_t value, unsigned size)
{
	while (size--)
		*at++ = value >> 8 * size;
	return at;
}

static uint32_t get(const uint8_t *at, unsigned size)
{
	uint32_t value = 0;

	while (size--)
		value = value << 8 | *at++;
	return value;
}

static unsigned ip_size(const struct peer *peer)
{
	return peer->ipv6 ? 40 : 20;
}

static void write_ip(uint8_t *ip, const struct peer *peer, bool to_server, uint8_t protocol,
                     unsigned length)
{
	struct sockrx_address ends[] = {client_address(peer), server_address(peer->ipv6)};
	unsigned size = peer->ipv6 ? 16 : 4;

	memset(ip, 0, ip_size(peer));
	memcpy(ip + ip_size(peer) - 2 * size, ends[!to_server].ip, size);
	memcpy(ip + ip_size(peer) - size, ends[to_server].ip, size);
	if (peer->ipv6) {
		put(put(ip, 6 << 28, 4), length << 16 | protocol << 8 | 64, 4);
	} else {
		put(put(put(ip, 0x4500 << 16 | (20 + length), 4), 0x4000, 4), 64 << 8 | protocol,
		    2);
		((struct rte_ipv4_hdr *)ip)->hdr_checksum = rte_ipv4_cksum((void *)ip);
	}
}

static uint16_t transport_checksum(const struct peer *peer, const uint8_t *ip)
{
	return peer->ipv6 ? rte_ipv6_udptcp_cksum((const void *)ip, ip + 40)
	                  : rte_ipv4_udptcp_cksum((const void *)ip, ip + 20);
}

static unsigned write_options(uint8_t *start, const struct peer *peer,
                              const struct test_packet *packet)
{
	uint8_t *at = start;

	if (packet->mss)
		at = put(at, 0x0204 << 16 | packet->mss, 4);
	if (packet->scale)
		at = put(at, 0x0303 << 8 | packet->shift, 3);
	if (packet->sack_permitted)
		at = put(at, 0x0402, 2);
	if (packet->timestamps)
		at = put(put(put(at, 0x0101080a, 4), packet->timestamp, 4), packet->echo, 4);
	if (packet->sack_count)
		at = put(at, 0x0502 + 8 * packet->sack_count, 2);
	for (unsigned i = 0; i < packet->sack_count; i++)
		at = put(put(at, peer->server_isn + 1 + packet->sack[i].start, 4),
		         peer->server_isn + 1 + packet->sack[i].end, 4);
	if (packet->options)
		at = mempcpy(at, packet->options, packet->options_size);
	while ((at - start) % 4)
		*at++ = 1;
	return at - start;
}

static struct rte_mbuf *to_mbufs(struct rte_mempool *pool, const uint8_t *bytes, unsigned size,
                                 unsigned piece)
{
	struct rte_mbuf *head = NULL;

	for (unsigned at = 0; at < size; at += piece) {
		struct rte_mbuf *mbuf = rte_pktmbuf_alloc(pool);
		unsigned part = RTE_MIN(piece, size - at);

		RTE_VERIFY(mbuf && part <= rte_pktmbuf_tailroom(mbuf));
		memcpy(rte_pktmbuf_mtod(mbuf, void *), bytes + at, part);
		mbuf->pkt_len = mbuf->data_len = part;
		if (head)
			rte_pktmbuf_chain(head, mbuf);
		else
			head = mbuf;
	}
	return head;
}

struct rte_mbuf *packet_build(struct rte_mempool *pool, const struct peer *peer,
                              const struct test_packet *packet)
{
	uint8_t ip[LARGEST] __rte_aligned(8), *tcp = ip + ip_size(peer);
	unsigned header = 20 + write_options(tcp + 20, peer, packet);
	unsigned size = ip_size(peer) + header + packet->length;

	write_ip(ip, peer, true, IPPROTO_TCP, header + packet->length);
	*(struct rte_tcp_hdr *)tcp = (struct rte_tcp_hdr){
	        .src_port = htons(peer->port),
	        .dst_port = htons(SERVICE_PORT),
	        .sent_seq = htonl(peer->isn + 1 + packet->at),
	        .recv_ack = htonl(peer->server_isn + 1 + packet->ack),
	        .data_off = header << 2,
	        .tcp_flags = packet->flags | (packet->flags & (SYN | RST) || packet->lacks_ack ? 0 : ACK),
	        .rx_win = htons(packet->window == ZERO_WINDOW ? 0 : packet->window ?: UINT16_MAX),
	};
	pattern_fill(tcp + header, packet->at, packet->length);
	((struct rte_tcp_hdr *)tcp)->cksum = transport_checksum(peer, ip);
	while (size < packet->pad_to)
		ip[size++] = 0xaa;
	return to_mbufs(pool, ip, size, packet->piece ?: size);
}

struct rte_mbuf *packet_build_too_big(struct rte_mempool *pool, const struct peer *peer, int64_t at,
                                      unsigned mtu)
{
	uint8_t ip[128] __rte_aligned(8), *icmp = ip + ip_size(peer), *quoted = icmp + 8;
	unsigned length = 8 + ip_size(peer) + 8;

	write_ip(ip, peer, true, peer->ipv6 ? IPPROTO_ICMPV6 : IPPROTO_ICMP, length);
	put(put(icmp, peer->ipv6 ? 0x02000000 : 0x03040000, 4), mtu, 4);
	write_ip(quoted, peer, false, IPPROTO_TCP, 1400);
	put(put(quoted + ip_size(peer), SERVICE_PORT << 16 | peer->port, 4),
	    peer->server_isn + 1 + at, 4);
	uint16_t sum = peer->ipv6 ? transport_checksum(peer, ip) : ~rte_raw_cksum(icmp, length);

	memcpy(icmp + 2, &sum, sizeof(sum));
	return to_mbufs(pool, ip, ip_size(peer) + length, sizeof(ip));
}

uint16_t packet_peer_port(const struct rte_mbuf *mbuf)
{
	const uint8_t *ip = rte_pktmbuf_mtod(mbuf, const uint8_t *);

	return get(ip + (ip[0] >> 4 == 6 ? 42 : 22), 2);
}

static void read_option(const uint8_t *at, const struct peer *peer, struct test_packet *packet)
{
	if (at[0] == 2)
		packet->mss = get(at + 2, 2);
	if (at[0] == 3) {
		packet->scale = true;
		packet->shift = at[2];
	}
	packet->sack_permitted |= at[0] == 4;
	for (int i = 2; at[0] == 5 && i < at[1]; i += 8)
		packet->sack[packet->sack_count++] = (struct block){
			get(at + i, 4) - peer->isn - 1, get(at + i + 4, 4) - peer->isn - 1};
	if (at[0] == 8) {
		packet->timestamps = true;
		packet->timestamp = get(at + 2, 4);
		packet->echo = get(at + 6, 4);
	}
}

bool packet_read(const struct rte_mbuf *mbuf, struct peer *peer, struct test_packet *packet)
{
	uint8_t copy[LARGEST] __rte_aligned(8), expected[40] __rte_aligned(8);
	const uint8_t *ip = rte_pktmbuf_read(mbuf, 0, mbuf->pkt_len, copy),
		      *tcp = ip + ip_size(peer);
	unsigned length = mbuf->pkt_len - ip_size(peer), header = 4 * (tcp[12] >> 4);

	if (tcp[13] & SYN)
		peer->server_isn = get(tcp + 4, 4);
	*packet = (struct test_packet){
		.peer_port = get(tcp + 2, 2),
		.flags = tcp[13],
		.at = (int32_t)(get(tcp + 4, 4) - peer->server_isn - 1),
		.ack = (int32_t)(get(tcp + 8, 4) - peer->isn - 1),
		.length = length - header,
		.window = get(tcp + 14, 2),
	};
	for (const uint8_t *at = tcp + 20; at < tcp + header; at += *at == 1 ? 1 : at[1]) {
		if (*at == 0 || (*at > 5 && *at != 8))
			return false;
		read_option(at, peer, packet);
	}
	write_ip(expected, peer, false, IPPROTO_TCP, length);
	packet->ip_id = peer->ipv6 ? 0 : get(ip + 4, 2);
	if (packet->ip_id) {
		put(put(expected + 4, packet->ip_id << 16, 4) + 2, 0, 2);
		((struct rte_ipv4_hdr *)expected)->hdr_checksum = rte_ipv4_cksum((void *)expected);
	}
	return memcmp(ip, expected, ip_size(peer)) == 0 &&
	       (peer->ipv6 ? rte_ipv6_udptcp_cksum_verify((const void *)ip, tcp)
	                   : rte_ipv4_udptcp_cksum_verify((const void *)ip, tcp)) == 0 &&
	       pattern_matches(tcp + header, packet->at, packet->length);
}
