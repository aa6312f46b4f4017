#include "sockrx/tcp/cubic.h"

#include <math.h>

#include "sockrx/base/ranges.h"

static const double BETA = 0.7, SCALE = 0.4;

/* RFC 6928. */
static int64_t initial_window(int64_t mss)
{
	return min64(10 * mss, max64(2 * mss, 14600));
}

void cubic_init(struct cubic *cubic, uint32_t mss)
{
	*cubic = (struct cubic){
		.window = initial_window(mss), .threshold = INT64_MAX, .epoch_at = -1};
}

void cubic_grow(struct cubic *cubic, int64_t acked, uint32_t mss, int64_t now, int64_t rtt)
{
	double window = cubic->window;

	if (cubic->window < cubic->threshold) {
		cubic->window =
			min64(cubic->window + min64(acked, cubic->window), cubic->threshold);
		return;
	}
	if (cubic->epoch_at < 0) {
		cubic->epoch_at = now;
		cubic->reno_window = window;
		cubic->peak = fmax(cubic->peak, window);
		cubic->seconds_to_peak = cbrt((cubic->peak - window) / mss / SCALE);
	}
	double past_peak = (now + rtt - cubic->epoch_at) / 1e9 - cubic->seconds_to_peak;
	double target = cubic->peak + SCALE * mss * past_peak * past_peak * past_peak;
	double reno_gain = cubic->reno_window < cubic->peak ? 3 * (1 - BETA) / (1 + BETA) : 1;

	cubic->reno_window += reno_gain * mss * acked / window;
	target = fmin(fmax(target, window), 1.5 * window);
	window += cubic->fraction + (target - window) * fmin(acked / window, 1);
	cubic->fraction = modf(fmax(window, cubic->reno_window), &window);
	cubic->window = window;
}

void cubic_reduce(struct cubic *cubic, int64_t in_flight, uint32_t mss)
{
	/*
	 * 4.6 allows the window in place of the flight size, which is tiny at the tail of a reply,
	 * provided that an unused window does not grow. The flight size still bounds it.
	 */
	double window = min64(cubic->window, max64(2 * in_flight, initial_window(mss)));

	cubic->peak = window < cubic->peak ? window * (1 + BETA) / 2 : window;
	cubic->threshold = max64(window * BETA, 2 * mss);
	cubic->window = cubic->threshold;
	cubic->epoch_at = -1;
}

/* RFC 5681 4.1. */
void cubic_restart_after_idle(struct cubic *cubic, uint32_t mss)
{
	cubic->threshold = max64(cubic->threshold, cubic->window * 3 / 4);
	cubic->window = min64(cubic->window, initial_window(mss));
	cubic->epoch_at = -1;
}
