/*
 * Keeps the elements of the catalog's sets.
 *
 * A set that was seen being made is followed by notifications alone. Any other is read by dumps.
 * Linux resumes a dump by counting, so it skips an element whenever an earlier one goes, be it by
 * expiry. Such a set is therefore read in passes, until one finds nothing that the others missed.
 *
 * Whatever goes wrong with a set concerns that set alone: it has no version, so its lookups are
 * punted, and it is read again. A changed version must be published before the next reclaim_poll().
 */
#pragma once

#include "fwd/mirror/nft/catalog.h"

enum {
	ELEMENTS_MAX = 4 << 20 /* in all sets */
};

enum element_source {
	ELEMENT_ADDED,
	ELEMENT_REMOVED,
	ELEMENT_DUMPED,
};

/* The passes over one set. It starts zeroed. */
struct set_reading {
	struct nft_set *set; /* NULL once it is read, or is no longer to be */

	/* Hashes of keys: from earlier passes and notifications, and from this pass. */
	ARRAY(uint64_t) seen, found;
	unsigned passes, restarts, parts;
	bool is_disturbed; /* by a notification, in this pass */
};

/* Notes the sets that the NFTA_RULE_EXPRESSIONS have packets write to, which Linux does not tell.
 */
void elements_note_writers(struct catalog *catalog, struct nft_table *table,
                           const struct nlattr *expressions);

/* Why the set's elements cannot be followed at all, or NULL. */
const char *elements_obstacle(const struct catalog *catalog, const struct nft_set *set);

/* For a set that Linux has just made. */
void elements_start_empty(struct catalog *catalog, struct nft_set *set);

/*
 * Takes a NEWSETELEM or DELSETELEM that Linux sent at `now`. Returns whether an element leads to a
 * chain that is not compiled yet.
 */
bool elements_take(struct catalog *catalog, struct nft_set *set, const struct nlmsghdr *message,
                   enum element_source source, uint64_t now);

/* At the end of a transaction: gives the sets that it changed new versions. Returns if any. */
bool elements_commit(struct catalog *catalog, uint64_t now);

/* Has the next commit take in the set, so that it sheds what has expired. */
void elements_touch(struct catalog *catalog, struct nft_set *set);

/*
 * A pass ends when its dump has, and the notifications from its time have been taken. If the set is
 * then still ELEMENTS_READING, it needs another. If it is known, the next commit gives its version.
 */
void elements_begin_reading(struct catalog *catalog, struct nft_set *set,
                            struct set_reading *reading);
void elements_end_pass(struct catalog *catalog, struct nft_set *set, uint64_t now);

/* They leave the set unread, and refused until `retry_at` or until it loses an element. */
void elements_forget(struct catalog *catalog, struct nft_set *set);
void elements_refuse(struct catalog *catalog, struct nft_set *set, const char *why,
                     uint64_t retry_at);

/* For the catalog. A retired set keeps its last version until it is dropped. */
void elements_abandon(struct catalog *catalog, struct nft_set *set);
void elements_drop_retired(struct catalog *catalog);
