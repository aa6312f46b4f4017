/* CUBIC congestion control (RFC 9438). */
#include <math.h>

#include "sockrx/tcp/tcp.h"

static const double BETA = 0.7, SCALE = 0.4;

/* RFC 6928. */
static int64_t initial_window(int64_t mss)
{
	return min64(10 * mss, max64(2 * mss, 14600));
}

void cubic_init(struct cubic *cubic, uint32_t mss)
{
	*cubic = (struct cubic){.cwnd = initial_window(mss), .ssthresh = INT64_MAX, .epoch_at = -1};
}

void cubic_grow(struct cubic *cubic, int64_t acked, uint32_t mss, int64_t now, int64_t rtt)
{
	double window = cubic->cwnd;

	if (cubic->cwnd < cubic->ssthresh) {
		cubic->cwnd = min64(cubic->cwnd + min64(acked, cubic->cwnd), cubic->ssthresh);
		return;
	}
	if (cubic->epoch_at < 0) {
		cubic->epoch_at = now;
		cubic->w_est = window;
		cubic->w_max = fmax(cubic->w_max, window);
		cubic->seconds_to_peak = cbrt((cubic->w_max - window) / mss / SCALE);
	}
	double past_peak = (now + rtt - cubic->epoch_at) / 1e9 - cubic->seconds_to_peak;
	double target = cubic->w_max + SCALE * mss * past_peak * past_peak * past_peak;
	double reno_gain = cubic->w_est < cubic->w_max ? 3 * (1 - BETA) / (1 + BETA) : 1;

	cubic->w_est += reno_gain * mss * acked / window;
	target = fmin(fmax(target, window), 1.5 * window);
	window += cubic->fraction + (target - window) * fmin(acked / window, 1);
	cubic->fraction = modf(fmax(window, cubic->w_est), &window);
	cubic->cwnd = window;
}

void cubic_reduce(struct cubic *cubic, int64_t in_flight, uint32_t mss)
{
	/*
	 * Reduce from the congestion window, capped at twice the flight size. RFC 9438 4.6 allows
	 * that if an unused window does not grow; the flight size alone is tiny at the tail of a
	 * reply.
	 */
	double window = min64(cubic->cwnd, max64(2 * in_flight, initial_window(mss)));

	cubic->w_max = window < cubic->w_max ? window * (1 + BETA) / 2 : window;
	cubic->ssthresh = max64(window * BETA, 2 * mss);
	cubic->cwnd = cubic->ssthresh;
	cubic->epoch_at = -1;
}

/* RFC 5681 4.1. */
void cubic_restart_after_idle(struct cubic *cubic, uint32_t mss)
{
	cubic->ssthresh = max64(cubic->ssthresh, cubic->cwnd * 3 / 4);
	cubic->cwnd = min64(cubic->cwnd, initial_window(mss));
	cubic->epoch_at = -1;
}
