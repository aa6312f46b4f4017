/*
 * A way is where routes lead: one or more paths, or a nexthop object. All routes that lead alike
 * share one way, and that has one nexthop. So when a neighbour, a link or an object changes, only
 * the ways are published again, however many routes there are.
 */
#pragma once

#include "fwd/linux/netlink.h"
#include "fwd/mirror/interface_table.h"
#include "fwd/mirror/neighbor_table.h"
#include "fwd/mirror/path.h"
#include "fwd/table/nexthop.h"

/* What tells one way from another. */
struct way_spec {
	uint32_t nexthop_id; /* or 0, and then it has paths */
	uint16_t mtu;        /* the route's own, or 0 */
	uint8_t family;      /* of the packets */
	/* Linux shows a route to a blackhole object as a blackhole route, which it may also be. */
	bool shown_as_blackhole;
	unsigned path_count;
	const struct path *paths;
};

struct member {
	struct path path;
	struct way *way;
	struct neighbor *neighbor; /* the gateway, or NULL */
	LIST_ENTRY(member) of_neighbor;
};

struct way {
	struct way_spec spec; /* first, for the index */
	struct way_table *table;
	LIST_ENTRY(way) of_table;
	size_t uses;
	uint16_t nexthop; /* NEXTHOP_NONE until a prefix table needs one */
	bool indexed;
	bool orphaned; /* its object has gone, and Linux has deleted its routes in silence */
	bool unread;   /* its members are not known, for want of memory or of an answer */

	unsigned member_count; /* 0 for a blackhole object */
	struct member *members;

	/* What the choice among routes depends on. */
	bool alive;    /* Linux would not pass over it */
	int connected; /* the ifindex, if it leads straight to the hosts of one link; else 0 */

	struct path paths[]; /* the spec's */
};

struct way_table {
	struct nexthop_table *nexthops;
	const struct interface_table *interfaces;
	struct neighbor_table *neighbors;
	struct netlink *netlink; /* for nexthop objects */

	void *index; /* a search tree of specs */
	LIST_HEAD(, way) all;
	struct way *by_nexthop[NEXTHOPS];

	bool choices_changed; /* some way's `alive` or `connected` has; for the owner to clear */
	bool has_new_orphans; /* likewise */
	bool routes_changed_kind; /* likewise: a blackhole object now leads somewhere */
	bool out_of_nexthops;
};

/* way.c. Acquiring gives one use, or NULL if memory has run out. NULL may be released. */
struct way *way_acquire(struct way_table *table, const struct way_spec *spec);
struct way *way_hold(struct way *way);
void way_release(struct way *way);
void way_table_clear(struct way_table *table);

/* Turns a use of the way into one of its nexthop. Gives NEXTHOP_SLOW for NULL, or if nexthops have
 * run out. */
uint16_t way_into_nexthop(struct way *way);

/* Does nothing for a fixed nexthop. */
void way_release_nexthop(struct way_table *table, uint16_t nexthop);

/* For news of a nexthop object. Only news that is in order with the routes' may forget one. */
void ways_reread_object(struct way_table *table, uint32_t id);
void ways_reread_objects(struct way_table *table);
void ways_forget_object(struct way_table *table, uint32_t id);

/* Linux deletes the objects on a link that loses its carrier, and says nothing. */
void ways_lose_objects_on(struct way_table *table, int ifindex);

/* Tries again what failed for want of memory, an answer or a nexthop. */
void ways_retry(struct way_table *table);

bool ways_have_orphans(const struct way_table *table);
bool ways_have_flagged_paths(const struct way_table *table);

/* way_publish.c: derives a way's adjacency, `alive` and `connected` from the mirrored state. */
enum member_state {
	MEMBER_DEAD,
	MEMBER_FOREIGN, /* only Linux can follow it */
	MEMBER_UNRESOLVED,
	MEMBER_READY,
};

enum member_state member_state(const struct member *member);
void way_publish(struct way *way);
void ways_publish_all(struct way_table *table);
void ways_publish_through(const struct neighbor *neighbor);
