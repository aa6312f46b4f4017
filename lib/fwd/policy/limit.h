/* nftables' `limit`: a token bucket that all workers share, kept as the time at which it is full.
 */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

/* As Linux states it: `rate` packets or bytes in `seconds`, and a `burst` of them. */
struct limit_settings {
	uint64_t rate, seconds;
	uint32_t burst;
	bool counts_bytes;
	bool is_inverted; /* `limit rate over`: it matches what finds no tokens */
};

struct limit {
	_Atomic uint64_t full_at;
	uint64_t period, capacity; /* in nanoseconds, which are Linux's tokens too */
	struct limit_settings settings;
};

/* Makes a full bucket. Returns false for settings that Linux would have refused. */
bool limit_init(struct limit *limit, struct limit_settings settings);

/* Takes tokens for `packets` in their order, and returns those that match. */
uint64_t limit_match(struct limit *limit, uint64_t packets, const uint32_t *lengths, uint64_t now);

/* The same, but it leaves the bucket as it is. */
uint64_t limit_try(const struct limit *limit, uint64_t packets, const uint32_t *lengths,
                   uint64_t now);
