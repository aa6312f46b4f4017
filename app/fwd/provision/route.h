/*
 * Routes as they wait for Linux. A full table has a million prefixes and few ways to reach them,
 * so all that routes can have in common is a spec, stored once.
 */
#pragma once

#include <linux/rtnetlink.h>

#include "provision/command.h"
#include "provision/provision.h"

enum {
	ROUTE_NEXTHOPS_MAX = 256,
	ROUTE_METRICS = RTAX_MAX + 1,
};

struct provision_nexthop {
	char device[IFNAMSIZ];        /* "": Linux finds it from the gateway */
	char subnet_device[IFNAMSIZ]; /* then, the port that has the gateway's subnet, if any */
	struct ip_address gateway;
	bool has_gateway;
	bool onlink;
	uint8_t extra_weight; /* the weight less one, as Linux has it */
};

/* Compared as bytes, so whatever is unused is zero. */
struct route_spec {
	const char *path; /* of the file that has the routes */
	uint32_t table;
	uint32_t expires;                /* seconds; 0 is never */
	uint32_t metrics[ROUTE_METRICS]; /* by RTAX_*; 0 is unset */
	char congestion_control[16];
	struct ip_address source;
	bool has_source;
	uint8_t family, type, scope, protocol, preference;
	bool checked, leaves_twins; /* set by provision_check(), once no more are compared */
	uint16_t nexthop_count;
	struct provision_nexthop nexthops[];
};

/* Linux takes a gateway only once a direct route leads to it, and no blackhole hides it. */
enum route_stage {
	STAGE_DIRECT,
	STAGE_GATEWAY,
	STAGE_NO_NEXTHOP,
	STAGES,
	STAGE_NEVER = STAGES, /* Linux makes this route by itself */
};

struct provision_route {
	struct route_spec *spec;
	uint32_t line;
	uint32_t metric;
	struct ip_prefix prefix;
	uint8_t verb;  /* enum verb: add, append, prepend or replace */
	uint8_t stage; /* enum route_stage */
};

static inline size_t route_spec_size(unsigned nexthop_count)
{
	return offsetof(struct route_spec, nexthops) +
	       nexthop_count * sizeof(struct provision_nexthop);
}

bool route_has_metrics(const struct route_spec *spec);

/* Adds a copy of `route` and its spec, or has it replace an earlier one. The error has no line. */
int route_store(struct provision *provision, const struct provision_route *route,
                struct error *error);

/* The provision's one copy of `spec`, or NULL if memory has run out. */
struct route_spec *route_intern(struct provision *provision, const struct route_spec *spec);

/* Adds `route`, whose spec is interned, without looking at the others. Returns 0 or -ENOMEM. */
int route_append(struct provision *provision, const struct provision_route *route);

/* Gives each route to exactly `prefix` in turn, then NULL. `cursor` starts at 0. */
struct provision_route *route_find(const struct provision *provision,
                                   const struct ip_prefix *prefix, size_t *cursor);
