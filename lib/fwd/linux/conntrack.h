/* ctnetlink's messages: Linux's account of a conntrack entry, and requests about one. */
#pragma once

#include "fwd/linux/netlink.h"
#include "fwd/table/flow_tuple.h"

enum {
	CONNTRACK_REQUEST_BYTES = 192, /* the most that conntrack_put_request() writes */
};

/* From an event, a dump or an answer. */
struct conntrack_entry {
	struct flow_tuple tuples[FLOW_DIRECTIONS];
	uint32_t id, status, mark;
	uint32_t timeout;  /* the whole seconds that are left */
	uint32_t sender;   /* of an event: the socket whose request caused it, or 0 for a packet */
	uint8_t tcp_state; /* TCP_CONNTRACK_*; NONE where the message does not tell */
	bool has_timeout, is_new, is_destroyed;
	bool is_liberal; /* in both directions; it is told with `tcp_state` */
	bool is_helped;  /* Linux reads or changes more of its packets than their tuples */
};

/*
 * Returns false for a malformed message, and for an entry that fwd never carries: one in a zone, or
 * of anything but TCP, UDP and ICMP echo.
 */
bool conntrack_read(const struct nlmsghdr *message, struct conntrack_entry *entry);

/* A change of nothing is allowed, and makes Linux send an event with all that it knows. */
struct conntrack_request {
	bool is_question; /* it only asks for the entry */
	bool sets_timeout, sets_liberal;

	/* A bit for each direction whose highest ACK Linux is to forget, as it has missed some. */
	uint8_t forgets_acks;
	uint32_t timeout;
	uint32_t status; /* bits to set, with the entry's IPS_CONFIRMED and the like; or 0 */
};

/* `tuple` is either of the entry's. Linux answers a change only if it refuses. */
struct nlmsghdr *conntrack_put_request(void *buffer, const struct flow_tuple *tuple,
                                       const struct conntrack_request *request);

/* Asks for all entries of a family. netlink_read() takes the answers. */
int conntrack_begin_dump(struct netlink *netlink, enum ip_family family);
