#include "fwd/mirror/conntrack/timeouts.h"

#include <stdio.h>

#include "fwd/base/clock.h"
#include "fwd/linux/sysctl.h"

static const struct timeout_sysctl {
	const char *name;
	uint32_t usual;
} sysctls[CONNTRACK_TIMEOUTS] = {
	[TIMEOUT_UDP] = {"udp_timeout", 30},
	[TIMEOUT_UDP_STREAM] = {"udp_timeout_stream", 120},
	[TIMEOUT_ICMP] = {"icmp_timeout", 30},
	[TIMEOUT_ICMPV6] = {"icmpv6_timeout", 30},
	[TIMEOUT_TCP_UNACKNOWLEDGED] = {"tcp_timeout_unacknowledged", 300},
	[TIMEOUT_TCP_RETRANSMITTING] = {"tcp_timeout_max_retrans", 300},
	[TIMEOUT_TCP_SYN_SENT] = {"tcp_timeout_syn_sent", 120},
	[TIMEOUT_TCP_SYN_RECEIVED] = {"tcp_timeout_syn_recv", 60},
	[TIMEOUT_TCP_ESTABLISHED] = {"tcp_timeout_established", 432000},
	[TIMEOUT_TCP_FIN_WAIT] = {"tcp_timeout_fin_wait", 120},
	[TIMEOUT_TCP_CLOSE_WAIT] = {"tcp_timeout_close_wait", 60},
	[TIMEOUT_TCP_LAST_ACK] = {"tcp_timeout_last_ack", 30},
	[TIMEOUT_TCP_TIME_WAIT] = {"tcp_timeout_time_wait", 120},
	[TIMEOUT_TCP_CLOSE] = {"tcp_timeout_close", 10},
};

struct conntrack_timeouts conntrack_timeouts_default(void)
{
	struct conntrack_timeouts timeouts = {0};

	for (int which = 0; which < CONNTRACK_TIMEOUTS; which++)
		timeouts.seconds[which] = sysctls[which].usual;
	return timeouts;
}

void conntrack_timeouts_read(struct conntrack_timeouts *timeouts, const struct netns *netns)
{
	for (int which = 0; which < CONNTRACK_TIMEOUTS; which++) {
		char name[64];
		unsigned seconds;

		snprintf(name, sizeof(name), "netfilter/nf_conntrack_%s", sysctls[which].name);
		seconds = sysctl_read(netns, name, timeouts->seconds[which]);
		timeouts->seconds[which] =
			seconds < TIMEOUT_SECONDS_MAX ? seconds : TIMEOUT_SECONDS_MAX;
	}
	timeouts->read_at = clock_now();
}
