/*
 * Packets for tests, built and read without sockrx's own code. Positions are stream offsets, with
 * the SYN at -1, and every stream carries the same pattern, so a packet needs no bytes of its own.
 */
#pragma once

#include <stdbool.h>

#include <rte_mbuf.h>
#include <sockrx/socket.h>

enum {
	FIN = 0x01,
	SYN = 0x02,
	RST = 0x04,
	PSH = 0x08,
	ACK = 0x10,
	ECE = 0x40,
	CWR = 0x80
};
enum {
	SERVICE_PORT = 5001,
	ZERO_WINDOW = -1
};

struct peer {
	bool ipv6;
	uint16_t port;
	uint32_t isn, server_isn;
	struct sockrx_socket *socket;
	uint8_t host; /* added to its address */
};

struct block {
	int64_t start, end;
};

struct test_packet {
	int64_t at, ack;
	uint16_t peer_port;
	uint8_t flags; /* ACK is implied, except with SYN or RST */
	unsigned length;
	int window; /* the field; when building, 0 means 65535 */

	uint16_t mss;
	bool scale, sack_permitted, timestamps;
	uint8_t shift;
	uint32_t timestamp, echo;
	unsigned sack_count;
	struct block sack[4];

	uint16_t ip_id; /* read from an IPv4 packet that may be fragmented */

	/* For building only. */
	bool lacks_ack;
	const char *options; /* more of them, raw */
	unsigned options_size;
	unsigned pad_to;
	unsigned piece; /* makes a chain of mbufs of this size */
};

void pattern_fill(void *buffer, int64_t at, size_t size);
bool pattern_matches(const void *buffer, int64_t at, size_t size);

struct sockrx_address server_address(bool ipv6);
struct sockrx_address client_address(const struct peer *peer);

struct rte_mbuf *packet_build(struct rte_mempool *pool, const struct peer *peer,
                              const struct test_packet *packet);

/* An ICMP message about the server's segment at `at`. */
struct rte_mbuf *packet_build_too_big(struct rte_mempool *pool, const struct peer *peer, int64_t at,
                                      unsigned mtu);

uint16_t packet_peer_port(const struct rte_mbuf *mbuf);

/* Learns server_isn from a SYN. Fails on a wrong length, address, checksum or payload. */
bool packet_read(const struct rte_mbuf *mbuf, struct peer *peer, struct test_packet *packet);
