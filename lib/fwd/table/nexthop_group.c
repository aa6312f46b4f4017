#include "fwd/table/nexthop_group.h"

#include <math.h>
#include <stdlib.h>

#include "fwd/base/hash.h"

/* An exponential variate. Of several, each is the lowest in proportion to its rate, the weight. */
static float bid(const struct group_member *member, unsigned bucket)
{
	uint64_t bits = hash_scramble(hash_scramble(member->identity) + bucket);
	float uniform = ((bits >> 41) + 0.5f) / (1 << 23);

	return -logf(uniform) / member->weight;
}

static uint8_t lowest_bidder(const struct nexthop_group *group, unsigned bucket)
{
	float lowest = INFINITY;
	uint8_t winner = 0;

	for (unsigned i = 0; i < group->count; i++) {
		const struct group_member *member = &group->members[i];
		float offer = member->adjacency.max_frame != 0 ? bid(member, bucket) : INFINITY;

		if (offer < lowest) {
			lowest = offer;
			winner = i;
		}
	}
	return winner;
}

unsigned adjacency_surest_frame(const struct adjacency *adjacency)
{
	const struct nexthop_group *group = group_of(adjacency);
	unsigned least = adjacency->max_frame;

	for (unsigned i = 0; adjacency->kind == ADJACENCY_GROUP && i < group->count; i++) {
		unsigned max_frame = group->members[i].adjacency.max_frame;

		if (max_frame != 0 && (least == 0 || max_frame < least))
			least = max_frame;
	}
	return least;
}

struct nexthop_group *nexthop_group_make(const struct group_member *members, unsigned count)
{
	struct nexthop_group *group = malloc(sizeof(*group) + count * sizeof(*members));

	if (group == NULL)
		return NULL;
	group->head = (struct adjacency){.kind = ADJACENCY_GROUP,
	                                 .metrics = members[0].adjacency.metrics};
	group->count = count;
	memcpy(group->members, members, count * sizeof(*members));
	for (unsigned bucket = 0; bucket < GROUP_BUCKETS; bucket++)
		group->buckets[bucket] = lowest_bidder(group, bucket);
	return group;
}

bool nexthop_group_has(const struct nexthop_group *group, const struct group_member *members,
                       unsigned count)
{
	bool same = group->count == count;

	for (unsigned i = 0; same && i < count; i++) {
		const struct group_member *own = &group->members[i];

		same = adjacency_equal(&own->adjacency, &members[i].adjacency) &&
		       own->identity == members[i].identity && own->weight == members[i].weight;
	}
	return same;
}
