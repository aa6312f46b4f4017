/*
 * nftables' sets and maps. One thread changes a set, and workers look up in versions of it.
 *
 * A version is what the set held at one commit, and its answers change only as elements expire. So
 * a transaction over any number of sets takes effect by one store, that of struct firewall.
 *
 * Keys and values are words. Each is four bytes of a register, taken as a big-endian number, so a
 * port is in the top half of its word, and words compare as Linux's memcmp() does. A verdict map's
 * value is one word, as rule_verdict() makes it.
 *
 * Concatenated intervals may overlap, and then the one that was added first wins, as in Linux,
 * whose dumps keep that order. Intervals of one field may overlap only those that Linux has seen
 * expire.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "fwd/table/reclaim.h"

enum {
	SET_KEY_WORDS_MAX = 16,
	SET_VALUE_WORDS_MAX = 4,
};

#define SET_NEVER UINT64_MAX

struct set_shape {
	uint8_t key_words, value_words; /* a set that is no map has no value */
	bool has_intervals, has_timeouts;

	/* The parts of a concatenation, each of which has an interval of its own; or just one. */
	uint8_t field_count, field_words[SET_KEY_WORDS_MAX];
};

struct set_element {
	uint32_t low[SET_KEY_WORDS_MAX];
	uint32_t high[SET_KEY_WORDS_MAX]; /* with intervals: the last key of each field */
	uint32_t value[SET_VALUE_WORDS_MAX];
	uint64_t expires;  /* by clock_now(), or SET_NEVER */
	bool is_catch_all; /* it has no key, and matches where no other element does */
};

struct set;
struct set_version;

/* What a commit or set_destroy() replaces waits in `reclaim`. Returns NULL without memory. */
struct set *set_create(const struct set_shape *shape, struct reclaim *reclaim);

/* Once its last version is out of new readers' reach. */
void set_destroy(struct set *set);

/*
 * These two show at the next commit. Adding replaces an element of the same key, and removing one
 * that is absent does nothing. They return 0 or -ENOMEM, after which the set is fit only for
 * set_destroy(), though its last version stays right.
 */
int set_add(struct set *set, const struct set_element *element);
int set_remove(struct set *set, const struct set_element *element);

/*
 * Returns the version with all changes so far, or NULL without memory. It also forgets some of what
 * has expired by `now`. The version before must be out of new readers' reach by the next poll of
 * `reclaim`, unless nothing has changed and it is returned again.
 */
const struct set_version *set_commit(struct set *set, uint64_t now);

/* The elements at the last commit, among them any that have expired and are not yet forgotten. */
size_t set_count(const struct set *set);
size_t set_bytes(const struct set *set);
