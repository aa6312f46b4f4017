/* A bounded set of stream offsets: what SACK reports in one direction and records in the other. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum {
	RANGES_MAX = 48
};

struct range {
	int64_t start, end;
};

struct ranges {
	unsigned count;
	struct range at[RANGES_MAX]; /* ascending, with gaps between */
};

/* Returns false, changing nothing, if it would take one range too many. */
bool ranges_add(struct ranges *ranges, int64_t start, int64_t end);
void ranges_drop_below(struct ranges *ranges, int64_t offset);

/* How many offsets from `start` up to `end` are in the set. */
int64_t ranges_covered(const struct ranges *ranges, int64_t start, int64_t end);

/* The first run of offsets from `start` up to `end` that are not in the set; it may be empty. */
struct range ranges_first_gap(const struct ranges *ranges, int64_t start, int64_t end);

/* Likewise, the first run that is in the set. */
struct range ranges_first_overlap(const struct ranges *ranges, int64_t start, int64_t end);

/* The index of the range that holds `offset`, or else `count`. */
unsigned ranges_find(const struct ranges *ranges, int64_t offset);

static inline int64_t min64(int64_t a, int64_t b)
{
	return a < b ? a : b;
}

static inline int64_t max64(int64_t a, int64_t b)
{
	return a > b ? a : b;
}
