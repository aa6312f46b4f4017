/*
 * Neighbours on the ports, and the hops that lead to them. A neighbour is kept while Linux knows
 * its MAC or a prefix table gives one of its hops. Its adjacencies follow it and its link.
 */
#pragma once

#include "fwd/linux/link.h"
#include "fwd/table/hop.h"

/* Routes of another family or MTU to the same neighbour need another adjacency. */
struct next_hop {
	struct next_hop *next;
	struct neighbor *neighbor;
	size_t uses;
	uint16_t hop;
	uint16_t route_mtu; /* or 0 */
	uint8_t family;     /* of the packets */
};

struct neighbor {
	struct ip_address address;
	uint8_t port;
	bool resolved;
	bool stale;         /* Linux wants a reason to probe it */
	uint8_t generation; /* of the last dump that showed it */
	uint8_t mac[MAC_BYTES];
	struct next_hop *next_hops;
};

struct neighbor_table {
	struct hop_table *hops;
	const struct link *links; /* by port */
	struct neighbor **sorted; /* by address, then port */
	size_t count, room;
	struct next_hop *by_hop[HOPS];
};

/* The index in `sorted` of the first neighbour at or after `address`. */
size_t neighbor_position(const struct neighbor_table *table, const struct ip_address *address);

struct neighbor *neighbor_find(const struct neighbor_table *table, const struct ip_address *address,
                               unsigned port);

/* Finds the neighbour, or adds it unresolved. NULL if memory has run out. */
struct neighbor *neighbor_intern(struct neighbor_table *table, const struct ip_address *address,
                                 unsigned port);

/* Publishes a change to the neighbour or its link. This frees one that nothing keeps. */
void neighbor_changed(struct neighbor_table *table, struct neighbor *neighbor);

/* Takes one use of the hop to a neighbour. Returns HOP_NONE if hops or memory have run out. */
uint16_t next_hop_acquire(struct neighbor_table *table, const struct ip_address *address,
                          unsigned port, enum ip_family family, uint16_t route_mtu);

/* Does nothing for a fixed hop. */
void next_hop_release(struct neighbor_table *table, uint16_t hop);

void neighbor_table_clear(struct neighbor_table *table);
