/* A route on its way from words to the store. Errors have no line. */
#pragma once

#include "provision/names.h"
#include "provision/route.h"

/* What a route has said. None may be said twice, except in another nexthop. */
enum draft_part {
	PART_VIA = 1 << 0,
	PART_DEV = 1 << 1,
	PART_WEIGHT = 1 << 2,
	PART_ONLINK = 1 << 3,
	PARTS_OF_A_NEXTHOP = PART_VIA | PART_DEV | PART_WEIGHT | PART_ONLINK,
	PART_TYPE = 1 << 4,
	PART_DESTINATION = 1 << 5,
	PART_METRIC = 1 << 6,
	PART_PROTOCOL = 1 << 7,
	PART_SCOPE = 1 << 8,
	PART_SOURCE = 1 << 9,
	PART_TABLE = 1 << 10,
	PART_PREFERENCE = 1 << 11,
	PART_EXPIRES = 1 << 12,
	PART_NHID = 1 << 13,
};

struct route_draft {
	const struct ip_command *command;
	struct name_cache *names;
	struct provision_route route; /* its spec starts zeroed, with room for ROUTE_HOPS_MAX */
	unsigned parts;
	unsigned metrics_said; /* a bit for each RTAX_* */
	bool is_default;       /* so the prefix has no family yet */
	bool multipath;
	bool via_names_family; /* as in `via inet6 fe80::1` */
};

int route_parse(struct route_draft *draft, struct words *words, struct error *error);

/* The word for each RTAX_*, or NULL; and the parser of what follows it. */
const char *route_metric_name(unsigned metric);
int route_parse_metric(struct route_draft *draft, unsigned metric, struct words *words,
                       struct error *error);

/* Fills in what `ip` would, and refuses what Linux would in any namespace. */
int route_complete(struct route_draft *draft, struct error *error);
