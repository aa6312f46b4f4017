/* The mirror's state, shared by its files for links, neighbours and routes. */
#pragma once

#include "fwd/mirror/cause/namespace.h"
#include "fwd/mirror/mirror.h"
#include "fwd/mirror/route/select.h"

enum mirror_socket {
	/*
	 * Notifications.
	 * Routes have their own, so that a neighbour's news never waits behind them.
	 */
	NEWS_OF_ROUTES,
	NEWS_OF_LINKS,
	NEWS_OF_NETFILTER,
	NEWS_OF_XFRM,
	/* Requests. */
	ASK_FOR_ROUTES,
	ASK_OF_LINKS,
	ASK_OF_NEXTHOPS,
	ASK_OF_NETFILTER,
	ASK_OF_XFRM,
	ASK_OF_SOCKETS,
	MIRROR_SOCKETS
};

/* How far the routes are in being read afresh. */
enum resync_stage {
	RESYNC_IDLE,
	RESYNC_DUMPING, /* notifications wait, to be applied on top */
	RESYNC_CATCHING_UP,
	RESYNC_SWEEPING, /* a walk is removing what the dump did not show */
};

struct route_sync {
	bool wanted;
	bool retry_wanted; /* for only the families whose last resync was not clean */
	enum resync_stage stage;
	bool covers[IP_FAMILIES];
	uint8_t generations[IP_FAMILIES];
	struct ip_prefix last_dumped;
	struct prefix_tree seams;    /* the IPv4 addresses at which a part of the dump ended */
	bool raced[IP_FAMILIES];     /* the dump may have gaps */
	bool starved[IP_FAMILIES];   /* memory has run out since the dump began */
	bool untrusted[IP_FAMILIES]; /* it has run out since the last good resync */
	void *reserve;     /* given up when memory runs out, so that the rest of fwd can go on */
	unsigned retries;  /* since the last clean resync */
	unsigned retry_in; /* seconds, or 0 */
	uint64_t completed;
	bool saw_nexthop_objects;
	uint8_t default_table_generation; /* in which that table last had a route */

	bool walking; /* selecting every prefix again */
	bool walk_again;
	struct ip_prefix cursor;
};

struct mirror {
	const struct netns *netns;
	struct mirror_client client;
	struct mirror_settings settings;
	int epoll_fd;

	bool links_changed, settings_changed;
	bool addresses_changed, tc_changed, stacking_changed;
	struct namespace_causes causes;
	struct cause bypassed[IP_FAMILIES]; /* as last logged */
	size_t polled;                      /* how many times an interface has been */

	uint8_t neighbor_generation;
	bool neighbors_lost;
	struct route_sync routes;
	struct route_selection selection;
	struct netlink sockets[MIRROR_SOCKETS];
};

/* mirror_link.c */
void mirror_link_news(struct mirror *mirror, const struct nlmsghdr *message);
void mirror_links_refresh(struct mirror *mirror);

/* mirror_cause.c. A view is derived from the link, hooks and port of one that was `found`. */
void mirror_hooks_refresh(struct mirror *mirror, struct interface_table *table);
struct interface_view mirror_view_of(const struct mirror *mirror,
                                     const struct interface_table *table,
                                     const struct interface_view *found);
void mirror_announce_causes(const struct interface_view *old, const struct interface_view *view);
void mirror_announce_bypassed(struct mirror *mirror);

/* mirror_neighbor.c */
void mirror_neighbor_news(struct mirror *mirror, const struct nlmsghdr *message);
void mirror_neighbors_resync(struct mirror *mirror);
void mirror_neighbors_confirm(struct mirror *mirror);

/* mirror_route.c. The turn returns true if nothing is left to do. */
bool mirror_routes_turn(struct mirror *mirror);
void mirror_routes_tick(struct mirror *mirror);
