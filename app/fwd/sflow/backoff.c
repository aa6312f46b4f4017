#include "sflow/backoff.h"

#include "fwd/base/clock.h"
#include "fwd/worker/sampler.h"

#define MEASURING_SECONDS 0.25

/* The share of the limit that a lower rate must keep under, so that the rate does not flap. */
#define MARGIN 0.75

struct backoff backoff_start(uint32_t least_rate, uint32_t max_samples, uint64_t now,
                             uint64_t packets)
{
	return (struct backoff){least_rate, max_samples, least_rate, now, packets};
}

void backoff_update(struct backoff *backoff, uint64_t now, uint64_t packets)
{
	const double seconds = seconds_between(backoff->since, now);
	const double arrived = (double)(packets - backoff->packets);
	double per_second;

	/* Measure for the whole time, unless a flood has already used up the samples of that. */
	if (now == backoff->since ||
	    (seconds < MEASURING_SECONDS &&
	     arrived / backoff->rate <= backoff->max_samples * MEASURING_SECONDS))
		return;
	per_second = arrived / seconds;
	while (per_second / backoff->rate > backoff->max_samples &&
	       backoff->rate <= SAMPLE_RATE_MAX / 2)
		backoff->rate *= 2;
	while (backoff->rate > backoff->least_rate &&
	       2 * per_second / backoff->rate < MARGIN * backoff->max_samples)
		backoff->rate /= 2;
	backoff->since = now;
	backoff->packets = packets;
}
