/* Makes up a packet, and takes it through the code that workers run. For the control thread. */
#pragma once

#include "control/socket.h"
#include "fwd/table/flow_tuple.h"
#include "router/router.h"

enum {
	PROBE_SIZE_MIN = 60, /* of the IP packet: room for IPv6 and TCP */
};

struct probe {
	struct iface in;  /* where it arrives */
	bool skips_lower; /* it is handed straight to `in`, whose settings may then differ from the
	                     real ones */
	struct flow_tuple tuple; /* any ICMP has its type and code where an echo does */
	uint8_t ttl, dscp, tcp_flags;
	uint16_t size;
	uint32_t mark;
};

struct probe_outcome {
	verdict_t verdict;
	struct firewall_trace trace;

	uint8_t mac[MAC_BYTES]; /* its destination, if it leaves by a port */
};

/* Fills in all but its way in, from the flags of `fwdctl route get`. */
int probe_read(struct probe *probe, const struct control_call *call, struct error *error);

/* The caller holds the firewall. Returns 0 or -ENOMEM. Nothing is sent or counted. */
int probe_run(const struct router *router, const struct probe *probe,
              struct probe_outcome *outcome);
