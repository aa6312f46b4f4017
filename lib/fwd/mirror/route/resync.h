/*
 * The state machine by which the routes are read afresh, when notifications are not enough: at the
 * start, after an overflow, and when Linux may have deleted or changed routes in silence. It does
 * no input or output; route_part.c does the work of each state, and reports the events.
 *
 * It covers **scopes**: a family's main and local tables together, or one other table. The first
 * kind takes a dump of the whole family, and so covers its other tables too. Any other scope has a
 * dump of its own, and DUMPING ends with the last of those.
 *
 *   State        Work                                     Ends when           And leads to
 *   IDLE         none                                     a scope is wanted   DRAINING
 *                                                         memory runs out     BACKING_OFF
 *   DRAINING     apply the waiting notifications          none is left        DUMPING
 *   DUMPING      read one part of the dump in each turn   the dump ends       CATCHING_UP
 *   CATCHING_UP  apply the notifications from meanwhile   none is left        SWEEPING
 *   SWEEPING     remove what the dump did not show,       all is right        IDLE
 *                and select every prefix again            a scope is unsure   BACKING_OFF
 *   BACKING_OFF  none                                     its time is up, or
 *                                                         a scope is wanted   DRAINING
 *
 * Invariants:
 * 1. Notifications are applied in every state, and workers forward throughout. No route change
 *    waits for a dump.
 * 2. Every notification from before the cause of a resync is applied before the dump begins. An
 *    older one could bring back a route that Linux has since deleted in silence.
 * 3. A notification is applied after every part of the dump that is older (see subscription.h). It
 *    may repeat what a newer part has shown, so it must be harmless to repeat.
 * 4. A route bears the generation of the dump during or after which Linux last showed it. The sweep
 *    takes those of an older generation.
 * 5. Linux resumes a dump by counting, so a deletion can make it skip a route. If the dump may have
 *    such gaps, the sweep removes nothing. It marks the route stale, which leaves its traffic to
 *    Linux, and the scope is unsure until a later dump settles it.
 * 6. A family whose memory has run out is untrusted, and goes through Linux as a whole, until a
 *    resync has had no gaps and memory throughout. Its table might lack a route, and would send
 *    that traffic by a shorter prefix.
 */
#pragma once

#include "fwd/mirror/route/rib_route.h"
#include "fwd/table/prefix_tree.h"

enum resync_state {
	RESYNC_IDLE,
	RESYNC_DRAINING,
	RESYNC_DUMPING,
	RESYNC_CATCHING_UP,
	RESYNC_SWEEPING,
	RESYNC_BACKING_OFF,
};

struct resync_scope {
	struct resync_scope *next; /* of its family, from the main one on */
	bool is_wanted;            /* by the next resync */
	bool is_covered;           /* by the present one */
	bool is_unsure;            /* the last one that covered it has to be repeated */
	bool may_lack_routes; /* it is new or notifications were lost, and no dump without gaps has
	                         followed */
	bool is_loaded;       /* one has, at some time */
	bool is_retired;      /* it takes no part any more */
	uint8_t generation;

	/* Since the dump began. Arrays are for the table itself, and for the local one. */
	bool may_have_gaps[2];
	bool found_stale;

	/* Where parts of an IPv6 dump have ended. Only there can a deletion make Linux skip a
	 * route. */
	bool has_boundary[2];
	bool has_boundary_past_link_local;
};

struct resync_family {
	struct resync_scope main;
	bool is_untrusted;
	bool ran_out_of_memory; /* since the dump began */
};

/* It starts zeroed. */
struct resync {
	enum resync_state state;
	struct resync_family families[IP_FAMILIES];
	bool is_wanted;                     /* some scope is */
	struct prefix_tree ipv4_boundaries; /* the addresses at which parts have ended */
	unsigned retries;                   /* since all was last right */
	unsigned retry_in;                  /* ticks, while backing off */
	uint64_t completed;
};

void resync_destroy(struct resync *resync);

/* A scope begins zeroed. Loading is for a new or a retired one. These can come in any state. */
void resync_add_scope(struct resync *resync, enum ip_family family, struct resync_scope *scope);
void resync_load_scope(struct resync *resync, struct resync_scope *scope);
void resync_retire_scope(struct resync_scope *scope);
void resync_remove_scope(struct resync *resync, enum ip_family family, struct resync_scope *scope);

/* Events that can come in any state. */
void resync_want_scope(struct resync *resync, struct resync_scope *scope);
void resync_want(struct resync *resync, enum ip_family family); /* all its scopes */
void resync_want_all(struct resync *resync);
void resync_note_loss(struct resync *resync); /* of notifications; also the start */
void resync_note_deletion(struct resync *resync, struct resync_scope *scope,
                          const struct ip_prefix *prefix, bool in_local_table);
void resync_note_lost_link(struct resync *resync);
void resync_note_out_of_memory(struct resync *resync, enum ip_family family);
void resync_tick(struct resync *resync);

/* At the start of each turn, before any notification is fetched. Returns the turn's state. */
enum resync_state resync_begin_turn(struct resync *resync);

/* The events that end a state, in the table's order. */
void resync_drained(struct resync *resync);
void resync_dump_ended(struct resync *resync, bool is_whole);
void resync_caught_up(struct resync *resync);
void resync_swept(struct resync *resync);

/* While DUMPING: a part has ended with a route of this prefix. */
void resync_note_boundary(struct resync *resync, struct resync_scope *scope,
                          const struct ip_prefix *prefix, bool in_local_table);

/* While SWEEPING: returns whether `route` is to be removed. It may mark it stale instead. */
bool resync_sweeps(struct resync_scope *scope, struct rib_route *route);

bool resync_is_busy(const struct resync *resync); /* it needs another turn at once */
bool resync_is_settled(const struct resync *resync);
