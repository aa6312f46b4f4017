/*
 * A stack on a virtual clock, with listeners on SERVICE_PORT and scripted peers. Every packet that
 * the stack sends is checked and recorded, and rig_finish fails a test that leaks anything.
 */
#pragma once

#include <errno.h>

#include <sockrx/driver.h>
#include <sockrx/stats.h>

#include "packet.h"

#define MS INT64_C(1000000)
#define SECONDS (1000 * MS)

enum {
	MSS = 1460,
	RIG_MBUFS = 8191,
	RIG_PEERS = 10240,
	RIG_HISTORY = 256
};

struct tcp_rig {
	struct rte_mempool *pool;
	struct sockrx *stack;
	struct sockrx_listener *listeners[2]; /* IPv4, IPv6 */
	unsigned workers;
	unsigned worker; /* where packets arrive */
	uint64_t now;
	unsigned mtu;
	_Atomic unsigned wakes;
	unsigned chains;

	/* Takes the stack's packets in place of `sent`. */
	void (*hear)(void *context, const struct test_packet *packet);
	void (*wake)(void *context); /* optional; has the same context */
	void *hear_context;

	unsigned sent_count; /* since the last rig_forget */
	struct test_packet sent[RIG_HISTORY], last;
	unsigned peer_count;
	struct peer peers[RIG_PEERS];
};

/* Fills in what the two configurations leave out. */
struct tcp_rig *rig_start_with(struct sockrx_config config, struct sockrx_listen_config listen);
struct tcp_rig *rig_start(void);
void rig_finish(struct tcp_rig *rig);

struct peer *rig_peer(struct tcp_rig *rig, bool ipv6);
/* Shakes hands with this SYN, without accepting. */
void rig_shake(struct tcp_rig *rig, struct peer *peer, struct test_packet syn);
void rig_accept(struct tcp_rig *rig, struct peer *peer);
/* An accepted IPv4 connection with SACK and window scaling. */
struct peer *rig_connect(struct tcp_rig *rig);

/* The same from another host, or over IPv6, which is to the other listener. */
struct peer *rig_connect_from(struct tcp_rig *rig, bool ipv6, uint8_t host);

/* Each lets the workers finish, and returns the last packet that the stack has sent. */
struct test_packet rig_input(struct tcp_rig *rig, struct rte_mbuf **mbufs, unsigned count);
struct test_packet rig_burst(struct tcp_rig *rig, struct peer *peer,
                             const struct test_packet *packets, unsigned count);
struct test_packet rig_poll(struct tcp_rig *rig);
struct test_packet rig_wait(struct tcp_rig *rig, int64_t nanoseconds);
#define say(rig, peer, ...) rig_burst(rig, peer, &(struct test_packet){__VA_ARGS__}, 1)

/* Sends the stream from `at` in full segments, for as long as the window allows. Gives the end. */
int64_t rig_fill_window(struct tcp_rig *rig, struct peer *peer, int64_t at);

void rig_forget(struct tcp_rig *rig);
uint64_t rig_counter(struct tcp_rig *rig, enum sockrx_counter counter);

/* Asserts that exactly this part of the pattern can be read now. */
void rig_expect_bytes(struct peer *peer, int64_t at, size_t size);
/* Writes this part of the pattern, which must fit. */
struct test_packet rig_write(struct tcp_rig *rig, struct peer *peer, int64_t at, size_t size);
/* The result of reading one byte without waiting. */
ssize_t rig_try_read(struct peer *peer);
