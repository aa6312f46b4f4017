/*
 * The state machine by which the routes are read afresh, when notifications are not enough: at the
 * start, after an overflow, and when Linux may have deleted or changed routes in silence. It does
 * no input or output; route_part.c does the work of each state, and reports the events.
 *
 *   State        Work                                     Ends when           And leads to
 *   IDLE         none                                     a family is wanted  DRAINING
 *                                                         memory runs out     BACKING_OFF
 *   DRAINING     apply the waiting notifications          none is left        DUMPING
 *   DUMPING      read one part of the dump in each turn   the dump ends       CATCHING_UP
 *   CATCHING_UP  apply the notifications from meanwhile   none is left        SWEEPING
 *   SWEEPING     remove what the dump did not show,       all is right        IDLE
 *                and select every prefix again            a family is unsure  BACKING_OFF
 *   BACKING_OFF  none                                     its time is up, or
 *                                                         a family is wanted  DRAINING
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
 *    Linux, and the family is unsure until a later dump settles it.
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

struct resync_family {
	bool is_wanted;  /* by the next resync */
	bool is_covered; /* by the present one */
	bool is_unsure;  /* the last one that covered it has to be repeated */
	bool is_untrusted;
	bool may_lack_routes; /* notifications were lost, and no dump without gaps has followed */
	uint8_t generation;

	/* Since the dump began. */
	bool may_have_gaps[2]; /* in the main table, and in the local one */
	bool found_stale;
	bool ran_out_of_memory;
};

/* Where the parts of the dump have ended. Only there can a deletion make Linux skip a route. */
struct dump_boundaries {
	struct prefix_tree ipv4; /* the addresses */
	bool in_ipv6_table[2];
	bool past_ipv6_link_local; /* in the main table */
};

/* It starts zeroed. */
struct resync {
	enum resync_state state;
	struct resync_family families[IP_FAMILIES];
	struct dump_boundaries boundaries;
	unsigned retries;  /* since all was last right */
	unsigned retry_in; /* ticks, while backing off */
	uint64_t completed;
};

void resync_destroy(struct resync *resync);

/* Events that can come in any state. */
void resync_want(struct resync *resync, enum ip_family family);
void resync_want_all(struct resync *resync);
void resync_note_loss(struct resync *resync); /* of notifications; also the start */
void resync_note_deletion(struct resync *resync, const struct ip_prefix *prefix,
                          bool in_local_table);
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
void resync_note_boundary(struct resync *resync, const struct ip_prefix *prefix,
                          bool in_local_table);

/* While SWEEPING: returns whether `route` is to be removed. It may mark it stale instead. */
bool resync_sweeps(struct resync *resync, enum ip_family family, struct rib_route *route);

bool resync_is_busy(const struct resync *resync); /* it needs another turn at once */
bool resync_is_settled(const struct resync *resync);
