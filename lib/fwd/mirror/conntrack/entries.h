/*
 * Keeps the flow tables and Linux's conntrack in step. It has no sockets: it is given what Linux
 * says, and leaves requests for the thread to send. Times are by flow_clock().
 *
 * A flow is open, that is on the fast path, only while its end in Linux is sure to be heard of. An
 * entry is announced once an event has shown that Linux sends events for it: its NEW, or the echo
 * of a probe, which is a request that changes nothing but TCP's window check. An entry made before
 * anybody listened never is. It is open only while it is in use, and asked about at every pass.
 *
 * A rule can mute the event for an entry's end alone, and no message shows that. fwd knows of the
 * rules that it has seen. An entry from a dump may be older, so it is asked about often while used.
 */
#pragma once

#include "fwd/linux/conntrack.h"
#include "fwd/mirror/conntrack/own_addresses.h"
#include "fwd/mirror/conntrack/settings.h"
#include "fwd/mirror/conntrack/timeouts.h"
#include "fwd/table/flow_table.h"
#include "fwd/table/local_ports.h"
#include "fwd/table/recent_tuples.h"

enum {
	UDP_STREAM_TICKS =
		2 * FLOW_TICKS_PER_SECOND, /* the age from which replied UDP is a stream */
	IN_USE_TICKS = 10 * FLOW_TICKS_PER_SECOND,
};

struct entry_request {
	uint32_t entry;
	uint8_t family;
	struct flow_tuple tuple;
	struct conntrack_request what;
};

/* For any thread to read. */
struct entry_counters {
	counter_t added[IP_FAMILIES], removed[IP_FAMILIES], refused;
};

struct entry_mirror {
	struct conntrack_settings settings;
	struct flow_table *tables[IP_FAMILIES]; /* NULL for a family that is not followed */
	struct own_addresses addresses;
	struct local_ports *local_ports;           /* or NULL */
	const struct recent_tuples *recent_tuples; /* NULL takes every tuple as seen */
	struct conntrack_timeouts timeouts;
	const struct netns *netns;  /* where the timeouts are read again, or NULL */
	uint64_t reread_in_vain_at; /* by clock_now() */
	uint32_t requester;         /* the netlink port id from which the requests are sent */
	uint32_t now;
	uint32_t pass_ticks; /* the next pass visits each entry within this time */
	unsigned muted;      /* a bit for each family whose entries may not announce their end */
	unsigned timed;      /* and for each in which a rule gives entries a timeout policy */

	ARRAY(struct entry_request) requests;
	size_t unannounced, inherited;
	bool lacks[IP_FAMILIES]; /* an entry was refused, and only a dump will bring it */
	bool lacks_memory;       /* and the last refusal was not for `max_flows` */
	struct entry_counters counters;
};

enum entry_source {
	SOURCE_EVENT,
	SOURCE_DUMP,
	SOURCE_ANSWER, /* to a question */
};

static inline size_t entries_count(const struct entry_mirror *mirror)
{
	size_t count = 0;

	for (int family = 0; family < IP_FAMILIES; family++)
		count += mirror->tables[family] != NULL ? mirror->tables[family]->count : 0;
	return count;
}

/* entries.c */
void entries_follow(struct entry_mirror *mirror, const struct conntrack_entry *found,
                    enum entry_source source);
void entries_remove(struct entry_mirror *mirror, struct flow_table *table, uint32_t number);

/*
 * After events were lost: makes every entry stale, so that a pass asks about it. Those in use stay
 * open for the caller to ask about first, unless they were stale already. All others are shut.
 */
void entries_distrust(struct entry_mirror *mirror);

/* Adds to `muted`. An entry that exists while its family is muted is left to Linux for good. */
void entries_mute(struct entry_mirror *mirror, unsigned families);

/* These leave a request. Without memory they do not, and a later pass finds the need again. */
bool entries_request(struct entry_mirror *mirror, const struct flow_table *table, uint32_t number,
                     struct conntrack_request what);
void entries_probe(struct entry_mirror *mirror, const struct flow_table *table, uint32_t number);

/* Sets and clears bits of both flows' gates. A flow that opens by this is fresh. */
void entries_change_gates(const struct flow_table *table, uint32_t number, unsigned set,
                          unsigned clear);

/*
 * upkeep.c. A pass visits every entry, and asks Linux about those that need it. With `is_thorough`
 * that includes every one that is unannounced or inherited.
 */
void upkeep_visit(struct entry_mirror *mirror, const struct flow_table *table, uint32_t number,
                  bool is_thorough);

/*
 * Given Linux's answer, tells it of the packets that it has missed. Returns the seconds that the
 * entry then has left.
 */
uint32_t upkeep_refresh(struct entry_mirror *mirror, const struct flow_table *table,
                        uint32_t number, const struct conntrack_entry *found);

/* Given the echo of a request: mends the timeout of an entry that began to close just before. */
void upkeep_check_echo(struct entry_mirror *mirror, const struct conntrack_entry *found);

/* timeout_policy.c. Given the message that brings an entry: whether it may have a policy. */
bool timeout_policy_shows_at_first(struct entry_mirror *mirror, const struct conntrack_entry *found,
                                   enum entry_source source);

/*
 * A policy may differ from the sysctls only for a UDP stream. So an entry with a reply is
 * undecided, and its packets go through Linux, until that has made it a stream and set its timeout.
 */
bool timeout_policy_is_undecided(const struct entry_mirror *mirror,
                                 const struct conntrack_entry *found);
bool timeout_policy_shows_in_stream(struct entry_mirror *mirror,
                                    const struct conntrack_entry *found, unsigned old_status);
