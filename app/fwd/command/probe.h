/* Makes up a packet, and takes it through the code that workers run. For the control thread. */
#pragma once

#include "config/endpoint.h"
#include "fwd/forward/forward.h"

enum {
	PROBE_SIZE_MIN = 60, /* of the IP packet: room for IPv6 and TCP */
};

struct probe {
	struct iface iface; /* of the port */
	uint16_t vlan;      /* or 0 */
	struct endpoint source, destination;
	uint8_t protocol, ttl;
	uint16_t size;
};

struct probe_outcome {
	verdict_t verdict;
	/* If it leaves by a port: */
	uint16_t vlan;
	uint8_t mac[MAC_BYTES];
};

/* Returns 0 or -ENOMEM. Nothing is sent or counted. */
int probe_run(const struct fib *fib, const struct probe *probe, struct probe_outcome *outcome);
