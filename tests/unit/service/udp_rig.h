/*
 * The path rig's worker with an iperf3 service's UDP half behind it, and a client for that. The
 * client's packets are built and read without the service's code. They arrive on port 0, and the
 * way back is port 1, with an MTU of 1500.
 */
#pragma once

#include "path/rig.h"
#include "service/hook.h"
#include "service/iperf3_udp.h"

enum {
	SERVER_PORT = 5201,
	PORT_IN = 0,
	PORT_OUT = 1
};

#define MICROSECOND UINT64_C(1000)

struct udp_rig {
	struct worker_hook hook;
	struct iperf3_udp *udp;
	struct udp_counters counters;
};

extern struct udp_rig udp_rig;

/* One datagram of a stream. */
struct test_datagram {
	enum ip_family family;
	uint16_t port;   /* the client's */
	unsigned length; /* 4 makes it a hello */
	bool has_long_number;
	uint64_t number, sent_at;
	const char *from; /* if not the client */
};

void udp_rig_open(enum tcp_checksums checksums);
void udp_rig_close(void);

/* Fills in the plan's addresses and filler. */
struct iperf3_udp_test *udp_rig_test(enum ip_family family, struct iperf3_udp_plan plan);

/* Puts a datagram on the wire, and returns it for the caller to spoil. */
struct rte_mbuf *udp_rig_arrive(struct test_datagram datagram);

/* Sends a hello, and returns whether the right answer came. */
bool udp_rig_hello(enum ip_family family, uint16_t port);

/* Reads a frame that the worker has sent. Aborts on a wrong address, length or checksum. */
struct test_datagram udp_rig_read(const struct rte_mbuf *frame, bool has_long_number);
