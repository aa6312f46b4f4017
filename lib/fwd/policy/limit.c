#include "fwd/policy/limit.h"

#include "fwd/base/clock.h"

enum {
	DEFAULT_BURST = 5,
};

/* A bucket of bytes holds one period's worth besides its burst. One of packets holds the burst. */
bool limit_init(struct limit *limit, struct limit_settings settings)
{
	unsigned __int128 period = (unsigned __int128)settings.seconds * NANOSECONDS_PER_SECOND;
	unsigned __int128 capacity;

	if (settings.rate == 0 || period > INT64_MAX)
		return false;
	if (settings.counts_bytes)
		capacity = period * ((unsigned __int128)settings.rate + settings.burst) /
		           settings.rate;
	else
		capacity = period / settings.rate * (settings.burst ?: DEFAULT_BURST);
	*limit = (struct limit){0, period, capacity, settings};
	return capacity <= INT64_MAX;
}

static uint64_t cost_of(const struct limit *limit, uint32_t length)
{
	return limit->period * (limit->settings.counts_bytes ? length : 1) / limit->settings.rate;
}

/* Returns the packets that find tokens, and moves `*full_at` on by what they take. */
static uint64_t take_tokens(const struct limit *limit, uint64_t *full_at, uint64_t packets,
                            const uint32_t *lengths, uint64_t now)
{
	uint64_t owed = *full_at > now ? *full_at - now : 0, served = 0;
	uint64_t cost = cost_of(limit, 0);

	for (; packets != 0; packets &= packets - 1) {
		if (limit->settings.counts_bytes)
			cost = cost_of(limit, lengths[__builtin_ctzll(packets)]);
		if (owed <= limit->capacity && cost <= limit->capacity - owed) {
			owed += cost;
			served |= packets & -packets;
		} else if (!limit->settings.counts_bytes) {
			break;
		}
	}
	*full_at = now + owed;
	return served;
}

uint64_t limit_match(struct limit *limit, uint64_t packets, const uint32_t *lengths, uint64_t now)
{
	uint64_t before = atomic_load_explicit(&limit->full_at, memory_order_relaxed), served,
		 after;

	/* An empty bucket is only read, so a flood on many workers does not fight over its line. */
	do {
		after = before;
		served = take_tokens(limit, &after, packets, lengths, now);
	} while (served != 0 && !atomic_compare_exchange_weak_explicit(&limit->full_at, &before,
	                                                               after, memory_order_relaxed,
	                                                               memory_order_relaxed));
	return limit->settings.is_inverted ? packets & ~served : served;
}

uint64_t limit_try(const struct limit *limit, uint64_t packets, const uint32_t *lengths,
                   uint64_t now)
{
	uint64_t full_at = atomic_load_explicit(&limit->full_at, memory_order_relaxed);
	uint64_t served = take_tokens(limit, &full_at, packets, lengths, now);

	return limit->settings.is_inverted ? packets & ~served : served;
}
