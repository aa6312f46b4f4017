/* The mirror's view of conntrack, for the control thread. None of these waits for Linux. */
#pragma once

#include "fwd/mirror/conntrack/settings.h"
#include "fwd/table/fib.h"
#include "fwd/table/flow_tuple.h"

enum flow_state {
	FLOW_STATE_ESTABLISHED, /* both directions are on the fast path */
	FLOW_STATE_UNREPLIED,   /* the original one is, and Linux has seen no reply */
	FLOW_STATE_PENDING,     /* it goes through Linux until that has confirmed the entry */
	FLOW_STATE_CLOSING,     /* it goes through Linux, after a FIN or RST */
	FLOW_STATE_HELPER,      /* likewise, for a helper, a SYN proxy or a timeout policy */
	FLOW_STATES
};

/* One conntrack entry. */
struct flow_report {
	/* As packets arrive. They leave as flow_tuple_inverse() of the other. */
	struct flow_tuple tuples[FLOW_DIRECTIONS];

	/* What workers have seen since the entry was mirrored, whatever its verdict. Bytes of IP.
	 */
	uint64_t packets[FLOW_DIRECTIONS], bytes[FLOW_DIRECTIONS];

	enum flow_state state;
	uint32_t status, mark; /* conntrack's: IPS_SRC_NAT and so on */
	double idle_seconds;   /* since its last packet, or since it was mirrored */
};

/* Rates are the differences of `added` and `removed`. */
struct flow_stats {
	bool is_followed[IP_FAMILIES]; /* the ruleset makes transit depend on conntrack */
	uint64_t counts[IP_FAMILIES];  /* of connections, in any state */
	uint64_t limit;                /* of both together: `max_flows` in [fwd] */
	uint64_t added, removed, refused, resyncs;
	size_t bytes;

	/* Why some connections go through Linux, as a sentence with its cure for a notice; or "".
	 */
	char notice[256];
};

/* "established", "unreplied" and so on. */
const char *flow_state_name(enum flow_state state);

/*
 * Reports up to `room` connections from `*cursor` on, which starts at 0 and ends at FLOWS_END. It
 * looks at a bounded number, so may report none before the end. One that lasts is reported once.
 */
#define FLOWS_END UINT64_MAX
size_t flows_list(const struct fib *fib, uint64_t *cursor, struct flow_report *reports,
                  size_t room);

/* Finds the connection of a packet that arrives with this tuple. Counts nothing. */
bool flows_look_up(const struct fib *fib, const struct flow_tuple *tuple,
                   struct flow_report *report, enum flow_direction *direction);

struct mirror;
struct flow_stats mirror_flow_stats(const struct mirror *mirror);

/* Before mirror_load(). */
void mirror_configure_flows(struct mirror *mirror, struct conntrack_settings settings);

/* Ends the conntrack thread, so that the settings' listener is called no more. Takes NULL. */
void mirror_stop_flows(struct mirror *mirror);
