/*
 * The RIB's nexthop groups. A group is where routes lead: one or more nexthops, or a nexthop
 * object. All routes that lead alike share one, and it has one nexthop number in the workers'
 * tables. So when a neighbour, a link or an object changes, only the groups are published again,
 * however many routes there are.
 */
#pragma once

#include "fwd/base/array.h"
#include "fwd/linux/netlink.h"
#include "fwd/mirror/link/interface_table.h"
#include "fwd/mirror/neighbor/neighbor_table.h"
#include "fwd/mirror/route/nexthop.h"
#include "fwd/table/nexthop.h"

enum {
	IPV6_PREFIX_LENGTHS = 129,
};

/* What tells one group from another. */
struct rib_group_spec {
	uint32_t nexthop_id; /* or 0, and then it has nexthops */
	struct route_metrics metrics;
	uint8_t family; /* of the packets */
	/* Linux shows a route to a blackhole object as a blackhole route, which it may also be. */
	bool shown_as_blackhole;
	uint16_t length_mark; /* 1 more than the length of its routes if a rule may suppress them,
	                         or 0 */
	uint16_t nexthop_count;
	const struct nexthop *nexthops;
};

struct rib_nexthop {
	struct nexthop spec;
	struct rib_group *group;
	struct neighbor_entry *neighbor; /* the gateway, or NULL */
	LIST_ENTRY(rib_nexthop) of_neighbor;
};

struct rib_group {
	struct rib_group_spec spec; /* first, for the index */
	struct rib_group_table *table;
	LIST_ENTRY(rib_group) of_table, of_objects;
	uint64_t first_read_at, last_read_at; /* its object, by the table's `clock` */
	size_t uses;
	uint16_t fib_nexthop; /* NEXTHOP_NONE until a prefix table needs one */
	bool indexed;
	bool orphaned; /* its object has gone, and Linux has deleted its routes in silence */
	bool unread;   /* its members are not known, for want of memory or of an answer */

	unsigned member_count; /* 0 for a blackhole object */
	struct rib_nexthop *members;

	uint32_t *routes_of_length; /* counts, for an object that carries IPv6; else NULL */

	/* What the choice among routes depends on. */
	bool alive;    /* Linux would not pass over it */
	int connected; /* the ifindex, if it leads straight to the hosts of one link; else 0 */
	bool has_mixed_lengths; /* see cached_length.h */

	struct nexthop nexthops[]; /* the spec's */
};

/* The last route of its length has left an object, whose cache may still have it. */
struct departed_route {
	uint32_t object;
	uint8_t length;
};

struct rib_group_table {
	struct nexthop_table *nexthops;
	const struct interface_table *interfaces;
	struct neighbor_table *neighbors;
	struct netlink *netlink; /* for nexthop objects */

	void *index;                         /* a search tree of specs */
	LIST_HEAD(, rib_group) all, objects; /* the second has those with a nexthop_id */
	uint64_t clock;                      /* how many times an object has been read */
	struct rib_group *by_fib_nexthop[NEXTHOPS];
	ARRAY(struct departed_route) departed;
	bool misses_departed; /* for want of memory */

	bool choices_changed; /* some group's `alive` or `connected` has; for the owner to clear */
	bool has_new_orphans; /* likewise */
	bool needs_resync; /* likewise: only a dump tells what has become of an object's routes */
	bool lengths_changed; /* likewise: something that cached_length.h goes by has */
	bool out_of_nexthops;
};

/* rib_group.c. Acquiring gives one use, or NULL if memory has run out. NULL may be released. */
struct rib_group *rib_group_acquire(struct rib_group_table *table,
                                    const struct rib_group_spec *spec);
struct rib_group *rib_group_hold(struct rib_group *group);
void rib_group_release(struct rib_group *group);
void rib_group_table_clear(struct rib_group_table *table);

/* A route of this length comes to the group (1) or leaves it (-1). The group may be NULL. */
void rib_group_count_route(struct rib_group *group, unsigned length, int change);

/* For the addition of any IPv6 route, which outdates all that Linux has cached. */
void rib_groups_forget_departed(struct rib_group_table *table);

/* The objects that cache a group's IPv6 routes are its members. A blackhole caches its own. */
static inline unsigned rib_group_cache_count(const struct rib_group *group)
{
	return group->routes_of_length != NULL ? RTE_MAX(group->member_count, 1u) : 0;
}

static inline uint32_t rib_group_cache_id(const struct rib_group *group, unsigned nth)
{
	return group->member_count > 0 ? group->members[nth].spec.nexthop_id
	                               : group->spec.nexthop_id;
}

/* Turns a use of the group into one of its number. NEXTHOP_SLOW for NULL, or if none is left. */
uint16_t rib_group_into_fib_nexthop(struct rib_group *group);

/* Does nothing for a fixed nexthop. */
void rib_group_release_fib_nexthop(struct rib_group_table *table, uint16_t nexthop);

/* For notifications of an object. Only one that is in order with the routes' may forget it. */
void rib_groups_reread_object(struct rib_group_table *table, uint32_t id);
void rib_groups_reread_objects(struct rib_group_table *table);
void rib_groups_forget_object(struct rib_group_table *table, uint32_t id);

/* Drops the objects on a link that has lost its carrier, as Linux does in silence. */
void rib_groups_lose_objects_on(struct rib_group_table *table, int ifindex);

/* Tries again what failed for want of memory, an answer or a nexthop. */
void rib_groups_retry(struct rib_group_table *table);

bool rib_groups_have_orphans(const struct rib_group_table *table);
bool rib_groups_have_dead(const struct rib_group_table *table);
bool rib_groups_have_flagged_nexthops(const struct rib_group_table *table);

/* rib_group_publish.c: derives a group's adjacency, `alive` and `connected` from the state. */
enum rib_nexthop_state {
	RIB_NEXTHOP_DEAD,
	RIB_NEXTHOP_FOREIGN, /* only Linux can follow it */
	RIB_NEXTHOP_UNRESOLVED,
	RIB_NEXTHOP_READY,
};

enum rib_nexthop_state rib_nexthop_state(const struct rib_nexthop *member);
void rib_group_publish(struct rib_group *group);
void rib_groups_publish_all(struct rib_group_table *table);
void rib_groups_publish_through(const struct neighbor_entry *neighbor);

/*
 * Marks as `in_use` the neighbours of the groups that workers have used. A group's only neighbour
 * counts while it is unresolved only with `resolves_all`.
 */
void rib_groups_mark_neighbors(struct rib_group_table *table, bool resolves_all);
