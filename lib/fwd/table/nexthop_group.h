/*
 * Shares traffic among several adjacencies. A flow hashes to a bucket, and each bucket belongs to
 * a member.
 *
 * Members win their buckets by weighted rendezvous hashing: each bids for every bucket, and a bid
 * depends on nothing but the bucket and the bidder. So a member that comes or goes moves only the
 * flows that it takes or had, whatever the route's history, and also across a restart.
 */
#pragma once

#include "fwd/table/adjacency.h"

enum {
	GROUP_BUCKET_BITS = 12,
	GROUP_BUCKETS = 1 << GROUP_BUCKET_BITS,
	GROUP_MEMBERS_MAX = 256,
};

struct group_member {
	struct adjacency adjacency;
	uint64_t identity; /* the same for the same path, in any group */
	uint32_t weight;
};

struct nexthop_group {
	struct adjacency head;
	unsigned count;
	uint8_t buckets[GROUP_BUCKETS];
	struct group_member members[];
};

/* For an adjacency of kind ADJACENCY_GROUP. */
static inline const struct nexthop_group *group_of(const struct adjacency *head)
{
	return (const struct nexthop_group *)head;
}

/* The member that carries the flow with this hash. */
static inline const struct adjacency *group_choose(const struct nexthop_group *group, uint32_t hash)
{
	return &group->members[group->buckets[hash % GROUP_BUCKETS]].adjacency;
}

/* The member that some flows take, of a group; any other adjacency itself. */
static inline const struct adjacency *adjacency_sample(const struct adjacency *adjacency)
{
	const struct nexthop_group *group = group_of(adjacency);

	return adjacency->kind == ADJACENCY_GROUP ? &group->members[group->buckets[0]].adjacency
	                                          : adjacency;
}

/* The max_frame that holds whichever member is chosen, also for what is no group. */
unsigned adjacency_surest_frame(const struct adjacency *adjacency);

/* Members that cannot send get no buckets, unless none can. Returns malloc()'s memory, or NULL. */
struct nexthop_group *nexthop_group_make(const struct group_member *members, unsigned count);

bool nexthop_group_has(const struct nexthop_group *group, const struct group_member *members,
                       unsigned count);
