/* A mirror of conntrack with one IPv4 table. The test plays Linux, and sets the clock. */
#pragma once

#include "flows/events.h"
#include "flows/tuples.h"
#include "fwd/mirror/conntrack/entries.h"

enum {
	SECOND = FLOW_TICKS_PER_SECOND,
	REQUESTER = 4711,
	UPLINK = 11,
	REPLIED = IPS_CONFIRMED | IPS_SRC_NAT | IPS_SEEN_REPLY,
};

extern struct reclaim reclaim;
extern struct entry_mirror mirror;
extern struct flow_table *table;
extern int steered;
extern bool is_out_of_memory; /* makes the mirror's allocations fail */

void open_mirror(void);
void close_mirror(void);

/* As Linux has it after a datagram and its reply, or after a handshake. */
struct conntrack_entry entry_of(uint8_t protocol);

void tell(struct conntrack_entry entry, enum entry_source source);
void echo(struct conntrack_entry entry);
struct conntrack_entry offload(uint8_t protocol);
struct flow *flow(enum flow_direction direction);
bool is_open(enum flow_direction direction);

/* Lets time go by, and runs a pass. Returns whether that asks about the entry. */
bool asks_after(uint32_t ticks);

struct conntrack_request only_request(void);
