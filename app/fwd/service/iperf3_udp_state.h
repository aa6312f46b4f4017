/* The state behind iperf3_udp.h, and what iperf3_udp.c and iperf3_udp_send.c share. */
#pragma once

#include "service/iperf3_udp.h"

enum {
	IPERF3_HELLO_BYTES = 4
};

struct iperf3_udp {
	_Atomic uint64_t open; /* a bit for each test that workers serve */

	/* A closed test's place is used again once every worker has passed its token. */
	_Alignas(RTE_CACHE_LINE_SIZE) pthread_mutex_t lock; /* among readers */
	struct rte_rcu_qsbr *rcu;
	uint64_t tokens[IPERF3_UDP_TESTS];

	struct iperf3_udp_schedule {
		_Alignas(RTE_CACHE_LINE_SIZE) uint64_t due;
		unsigned test, stream; /* where the next burst begins */
		bool is_in_pass, receives;
	} schedules[WORKERS_MAX];

	struct iperf3_udp_test tests[IPERF3_UDP_TESTS]; /* untouched until used */
};

/* Readies an outbound stream. */
void iperf3_udp_prepare(const struct iperf3_udp_plan *plan, struct iperf3_udp_stream *stream,
                        const struct endpoint *peer);

void iperf3_udp_answer_hello(const struct iperf3_udp_worker *worker, const struct rte_mbuf *hello,
                             const struct udp_datagram *datagram);
