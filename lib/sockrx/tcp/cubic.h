/* CUBIC congestion control (RFC 9438). Windows are in bytes. */
#pragma once

#include <stdint.h>

struct cubic {
	int64_t window, threshold;
	int64_t epoch_at; /* when congestion avoidance began, or -1 */
	double peak, seconds_to_peak, reno_window, fraction;
};

void cubic_init(struct cubic *cubic, uint32_t mss);
void cubic_grow(struct cubic *cubic, int64_t acked, uint32_t mss, int64_t now, int64_t rtt);
void cubic_reduce(struct cubic *cubic, int64_t in_flight, uint32_t mss);
void cubic_restart_after_idle(struct cubic *cubic, uint32_t mss);
