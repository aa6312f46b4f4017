/* How long Linux keeps an entry after its last packet: conntrack's sysctls. */
#pragma once

#include "fwd/linux/netns.h"

enum conntrack_timeout {
	TIMEOUT_UDP,
	TIMEOUT_UDP_STREAM,
	TIMEOUT_ICMP,
	TIMEOUT_ICMPV6,
	TIMEOUT_TCP_UNACKNOWLEDGED,
	TIMEOUT_TCP_RETRANSMITTING,

	/* These are in the order of Linux's states, from TCP_CONNTRACK_SYN_SENT. */
	TIMEOUT_TCP_SYN_SENT,
	TIMEOUT_TCP_SYN_RECEIVED,
	TIMEOUT_TCP_ESTABLISHED,
	TIMEOUT_TCP_FIN_WAIT,
	TIMEOUT_TCP_CLOSE_WAIT,
	TIMEOUT_TCP_LAST_ACK,
	TIMEOUT_TCP_TIME_WAIT,
	TIMEOUT_TCP_CLOSE,
	CONNTRACK_TIMEOUTS
};

enum {
	TIMEOUT_SECONDS_MAX = 1 << 25, /* more than Linux can count, and little enough to add to */
};

struct conntrack_timeouts {
	uint32_t seconds[CONNTRACK_TIMEOUTS];
	uint64_t read_at; /* by clock_now() */
};

/* Linux's defaults, which also stand in for a sysctl that cannot be read. */
struct conntrack_timeouts conntrack_timeouts_default(void);
void conntrack_timeouts_read(struct conntrack_timeouts *timeouts, const struct netns *netns);
