/*
 * The datagrams of iperf3's UDP tests, which the workers count and send.
 *
 * A reader opens a test once a client has asked for it over TCP. The client then sends a hello of
 * four bytes from a new port for each stream, and waits for the answer: first for the streams that
 * it sends on, then for those that it receives on. Only the host of the control connection is
 * heard, and nothing goes to any other.
 *
 * Every other datagram begins with the time of its sending and a number that counts from 1.
 */
#pragma once

#include <pthread.h>

#include <rte_rcu_qsbr.h>
#include <rte_spinlock.h>

#include "fwd/base/bounds.h"
#include "service/iperf3_protocol.h"
#include "service/udp_datagram.h"
#include "service/udp_discard.h"

enum {
	IPERF3_UDP_TESTS = 64,    /* of one service at a time */
	IPERF3_UDP_WINDOW = 4096, /* a duplicate is told from a late datagram this far back */
	IPERF3_UDP_HEADERS_MAX = 48,
};

struct iperf3_udp_plan {
	struct ip_address peer;
	struct endpoint local;
	unsigned inbound, outbound; /* streams */
	unsigned length;            /* of a datagram's payload */
	bool has_long_numbers;
	double bit_rate;       /* of each outbound stream; 0: no limit */
	const uint8_t *filler; /* `length` bytes */
};

struct iperf3_udp_stream {
	/* For readers to read. */
	_Alignas(RTE_CACHE_LINE_SIZE) counter_t highest; /* the number sent or seen */
	counter_t bytes;
	counter_t received, reordered,
		duplicates; /* the first includes the second, but not the third */
	counter_t jitter;   /* in sixteenths of a nanosecond */

	_Atomic uint64_t limit; /* a reader's: the highest number that may be sent */

	/* Of the hello. This worker does all the sending. */
	unsigned worker;
	uint16_t origin; /* the mbuf's `port` */
	struct rte_mempool *pool;

	union {
		struct {
			rte_spinlock_t lock; /* among workers: nothing binds a flow to one */
			uint64_t last_transit;
			uint64_t seen[IPERF3_UDP_WINDOW / 64];
		} in;
		struct {
			double due;   /* of the next datagram */
			bool is_idle; /* it had reached its limit, and owes nothing for that time */
			uint32_t sum; /* of all that the checksum covers, but time and number */
			uint8_t headers[IPERF3_UDP_HEADERS_MAX];
		} out;
	};
};

struct iperf3_udp_test {
	struct iperf3_udp_plan plan;
	atomic_bool is_too_large; /* its datagrams arrive in fragments, or could leave only so */
	rte_spinlock_t lock;      /* among workers, for adding a stream */
	_Atomic unsigned count;
	uint16_t ports[2 * IPERF3_PARALLEL_MAX];
	struct iperf3_udp_stream streams[2 * IPERF3_PARALLEL_MAX]; /* the inbound first */
};

/* One service's tests. */
struct iperf3_udp;

struct iperf3_udp *iperf3_udp_create(struct rte_rcu_qsbr *workers);
void iperf3_udp_destroy(struct iperf3_udp *udp);

/*
 * For readers. Gives NULL for now if there is no room, or if another test awaits hellos from that
 * host, as a hello does not say whose it is. Nothing is sent until a stream's `limit` is raised.
 */
struct iperf3_udp_test *iperf3_udp_open(struct iperf3_udp *udp, const struct iperf3_udp_plan *plan);
void iperf3_udp_close(struct iperf3_udp *udp, const struct iperf3_udp_test *test);

static inline bool iperf3_udp_has_all_streams(const struct iperf3_udp_test *test)
{
	return test->count == test->plan.inbound + test->plan.outbound;
}

/* The worker that makes one of the calls below. */
struct iperf3_udp_worker {
	unsigned index;
	uint64_t now;
	struct udp_counters *counters;
	void *context;

	/* Takes IP packets. Returns how many of the last found the port's ring full. */
	unsigned (*send)(const struct iperf3_udp_worker *worker, struct rte_mbuf **packets,
	                 unsigned count);
	unsigned (*mtu)(const struct iperf3_udp_worker *worker, const struct endpoint *local,
	                const struct endpoint *peer, uint16_t origin);
};

/* Counts or answers a packet, which starts at its IP header, if it is a test's. Says if it was. */
bool iperf3_udp_take(struct iperf3_udp *udp, const struct iperf3_udp_worker *worker,
                     const struct rte_mbuf *packet, bool verify);

/* Sends a burst of what is due. Returns whether there was any. */
bool iperf3_udp_poll(struct iperf3_udp *udp, const struct iperf3_udp_worker *worker);

/* When the next poll is needed. A worker that receives may not sleep: that would add jitter. */
uint64_t iperf3_udp_deadline(const struct iperf3_udp *udp, unsigned worker);

/* For any thread. A hello is new, and the rest of its stream established. */
enum service_claim iperf3_udp_claim(struct iperf3_udp *udp, const struct ip_packet *packet);
