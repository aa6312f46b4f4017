/*
 * The driver half of sockrx: packets and time go in, packets come out.
 *
 * Each worker is one thread that feeds sockrx_input and calls sockrx_poll. In those calls sockrx
 * never allocates, sleeps or takes a lock (SOCKRX_GENERIC excepted), and only they and
 * sockrx_destroy touch a mempool. Times are nanoseconds of one monotonic clock with any origin.
 */
#pragma once

#include <stdbool.h>

#include <sockrx/socket.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

struct rte_mbuf;
struct rte_mempool;
struct sockrx_worker;

#define SOCKRX_NEVER UINT64_MAX

enum sockrx_config_flag {
	/* Publish, acknowledge and wake for each segment instead of once a burst. */
	SOCKRX_NO_LRO = 1,
	/*
	 * Chain bytes sent by reference to their headers as external buffers, whose IOVA is their
	 * address. The mbufs must be freed, on a worker, before sockrx_destroy.
	 */
	SOCKRX_CHAINED_OUTPUT = 2,
};

/* What the route towards a peer says. A zero field takes its default. */
struct sockrx_route {
	uint32_t mtu;    /* 1500 */
	uint32_t advmss; /* the MSS to offer; what the MTU holds */
};

/* A zero field takes its default. */
struct sockrx_config {
	size_t size;              /* sizeof this structure */
	struct rte_mempool *pool; /* for output; its data room also caps the segments sent */
	void *context;            /* passed to the callbacks */

	/*
	 * Takes ownership of complete IP packets, with checksums and the usual headroom. An mbuf's
	 * `port` is the one that its connection's handshake came in by, which a link-local peer
	 * needs. Runs on `worker`, and must not call sockrx_input or sockrx_poll.
	 */
	void (*output)(void *context, unsigned worker, struct rte_mbuf **packets, unsigned count);

	/*
	 * Says that `worker` has work. Runs on any thread, workers too, so must not block. A worker
	 * announces its sleep, then asks sockrx_deadline, with a full barrier between. May be NULL
	 * if workers never sleep.
	 */
	void (*wake)(void *context, unsigned worker);

	/*
	 * The route's MTU towards `peer`. Runs on `worker`, whenever a connection has data to send.
	 * NULL, or a result of 0, means 1500.
	 */
	unsigned (*mtu)(void *context, unsigned worker, const struct sockrx_address *peer,
	                uint16_t port);

	uint32_t workers;         /* 1 */
	uint32_t flags;           /* enum sockrx_config_flag */
	uint32_t max_listeners;   /* 64 */
	uint32_t max_connections; /* 16384; as many again may be in TIME-WAIT */
	uint32_t max_half_open;   /* 1024; further handshakes use SYN cookies */
	uint32_t max_mbufs;       /* received mbufs kept between calls, overall; 4096 a worker */
	uint64_t receive_memory;  /* bytes for received data that is copied instead; 64 MiB */
	uint64_t send_memory;     /* bytes for send buffers; 64 MiB */
	uint64_t keepalive_ns;    /* silence before a peer is probed; 60 s */

	/* Like `mtu`, and used in its place if set. */
	struct sockrx_route (*route)(void *context, unsigned worker,
	                             const struct sockrx_address *local,
	                             const struct sockrx_address *peer, uint16_t port);
};

/* Says what is wrong with `config` and how to mend it, or gives NULL. */
const char *sockrx_config_problem(const struct sockrx_config *config);

/* Returns 0, -EINVAL (see above), -ENOMEM, or -EIO if there is no source of random keys. */
int sockrx_create(const struct sockrx_config *config, struct sockrx **stack);

/*
 * Ends every blocked and future wait with -ESHUTDOWN. Each worker resets its connections in its
 * next sockrx_poll. For any thread but a worker.
 */
void sockrx_stop(struct sockrx *stack);

/* Frees the stack, its mbufs and any handles left open. No other thread may still use them. */
void sockrx_destroy(struct sockrx *stack);

/* Gives NULL unless `index` is below `workers`. */
struct sockrx_worker *sockrx_worker(struct sockrx *stack, unsigned index);

/*
 * Has the worker take its output from `pool` from now on, if that has larger mbufs than the one in
 * use, so that segments can follow a raised MTU. The pool must outlive the stack. For the worker.
 */
void sockrx_offer_pool(struct sockrx_worker *worker, struct rte_mempool *pool);

/*
 * Whether a locally addressed packet, whose data starts at its IP header, is TCP for a listener or
 * an ICMP "too big" about such traffic. A closed listener counts until its last connection is gone.
 * For any thread.
 */
bool sockrx_owns(const struct sockrx *stack, const struct rte_mbuf *packet);

/* What a packet is to the stack, in the terms of a stateful firewall. */
enum sockrx_class {
	SOCKRX_CLASS_FOREIGN,     /* sockrx_owns is false */
	SOCKRX_CLASS_STRAY,       /* it is owned, but malformed, a fragment, or of no connection */
	SOCKRX_CLASS_NEW,         /* a SYN, even if a connection has its addresses and ports */
	SOCKRX_CLASS_ESTABLISHED, /* of a connection in any state, or an ACK with a valid cookie */
	SOCKRX_CLASS_RELATED,     /* an ICMP "too big" about a connection */
};

/*
 * Classifies a packet as sockrx_owns would be given it, and changes nothing. Checksums and sequence
 * numbers are left to sockrx_input. For any thread: a worker names itself as `caller`, which makes
 * it quicker, and any other gives NULL.
 */
enum sockrx_class sockrx_classify(const struct sockrx *stack, const struct sockrx_worker *caller,
                                  const struct rte_mbuf *packet, uint64_t now_ns);

/*
 * Takes sole ownership of packets, whose data starts at the IP header. Chains and link padding are
 * fine, and so is any worker for any packet. A TCP checksum is verified unless `ol_flags` vouches
 * for it; the IPv4 header's is the caller's to check.
 */
void sockrx_input(struct sockrx_worker *worker, struct rte_mbuf **packets, unsigned count,
                  uint64_t now_ns);

/* Runs due timers and the work that other threads left. Returns whether there was any. */
bool sockrx_poll(struct sockrx_worker *worker, uint64_t now_ns);

/* When sockrx_poll is next needed: 0 if work is waiting, or SOCKRX_NEVER. For the worker. */
uint64_t sockrx_deadline(const struct sockrx_worker *worker);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif
