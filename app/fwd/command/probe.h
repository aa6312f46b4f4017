/* Makes up a packet, and takes it through the code that workers run. For the control thread. */
#pragma once

#include "control/socket.h"
#include "fwd/table/flow_tuple.h"
#include "router/router.h"

enum {
	PROBE_SIZE_MIN = 60, /* of the IP packet: room for IPv6 and TCP */
};

struct probe {
	struct iface iface;      /* of the port */
	uint16_t vlan;           /* or 0 */
	struct flow_tuple tuple; /* any ICMP has its type and code where an echo does */
	uint8_t ttl, dscp, tcp_flags;
	uint16_t size;
};

struct probe_outcome {
	verdict_t verdict;
	struct firewall_trace trace;

	/* If it leaves by a port: */
	uint16_t vlan;
	uint8_t mac[MAC_BYTES];
};

/* Fills in all but `iface` and `vlan`, from the flags of `fwdctl route get`. */
int probe_read(struct probe *probe, const struct control_call *call, struct error *error);

/* The caller holds the firewall. Returns 0 or -ENOMEM. Nothing is sent or counted. */
int probe_run(const struct router *router, const struct probe *probe,
              struct probe_outcome *outcome);
