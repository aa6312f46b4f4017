/*
 * Shows the mirror's routes and neighbours, a few at a time. For the control thread. A cursor may
 * hold any bytes, and stays good however the tables change; what a visitor is given lasts only for
 * its call.
 */
#pragma once

#include "fwd/mirror/mirror.h"

struct listed_nexthop {
	bool has_gateway;
	struct ip_address gateway;
	int ifindex;
	const char *interface; /* NULL unless it is a twin, or a VLAN on one */
	unsigned weight;
	const char
		*state; /* "ready", "unresolved", "down", or "linux" if only Linux can follow it */
};

struct listed_route {
	uint32_t table; /* the routes of `local` are listed with the main table's */
	struct ip_prefix prefix;
	/* "unicast", "local", "broadcast", "blackhole", "reject", "throw", or "other": left to
	 * Linux. */
	const char *kind;
	bool selected; /* it is the one that counts for its prefix */
	uint32_t metric;
	uint32_t nexthop_id; /* or 0 */
	unsigned mtu;        /* or 0 */
	unsigned nexthop_count;
	const struct listed_nexthop *nexthops;
};

struct listed_neighbor {
	struct ip_address address;
	const char *interface;
	const uint8_t *mac; /* NULL for a gateway that is not resolved */
	bool stale;
};

/* A table that the mirror keeps beside the main one, with both families. */
struct listed_table {
	uint32_t id;
	size_t routes[IP_FAMILIES];
	bool is_loaded;
};

/* Both start zeroed, but for the table. */
struct route_cursor {
	uint32_t table;
	struct ip_prefix next;
};

struct neighbor_cursor {
	struct ip_address next;
};

typedef void route_visitor(const struct listed_route *route, void *context);
typedef void neighbor_visitor(const struct listed_neighbor *neighbor, void *context);

/* These visit about `limit` entries, in order of address, and return whether there are more. */
bool mirror_list_routes(const struct mirror *mirror, struct route_cursor *cursor, unsigned limit,
                        route_visitor *visit, void *context);
bool mirror_list_neighbors(const struct mirror *mirror, struct neighbor_cursor *cursor,
                           unsigned limit, neighbor_visitor *visit, void *context);

bool mirror_keeps_table(const struct mirror *mirror, uint32_t id);

/* Gives the next table after the one with this id, which may be the main one; or returns false. */
bool mirror_next_table(const struct mirror *mirror, uint32_t after, struct listed_table *listed);

/* The VRF device that has this table, or NULL. */
const struct interface_view *mirror_vrf_of_table(const struct mirror *mirror, uint32_t table);

/* Visits the table's route that decides for `address`. Returns false if there is none. */
bool mirror_match_route(const struct mirror *mirror, uint32_t id, const struct ip_address *address,
                        route_visitor *visit, void *context);

/* The followed interfaces, until the mirror's next turn. */
const struct interface_table *mirror_interfaces(const struct mirror *mirror);
