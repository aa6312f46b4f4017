/*
 * What follows the result of `capture` on the control socket: records, each followed by `captured`
 * bytes of its frame, and those by `rule_length` bytes of JSON. When the client shuts its sending
 * side, fwd sends what it still has, and last a record at CAPTURE_END.
 */
#pragma once

#include <stdint.h>

enum {
	CAPTURE_FILTER_MAX = 768, /* instructions of classic BPF; in hex, they fit a request */
	CAPTURE_SNAPLEN_MAX = 9216,
	CAPTURE_RULE_MAX = 8192,
};

enum capture_event {
	CAPTURE_IN,
	CAPTURE_OUT,
	CAPTURE_PUNTED,
	CAPTURE_DROPPED,
	CAPTURE_END,
};

static inline const char *capture_event_name(enum capture_event point)
{
	static const char *const names[] = {"in", "out", "punted", "dropped"};

	return names[point];
}

struct __attribute__((packed)) capture_record {
	uint64_t time; /* nanoseconds since 1970 */
	uint64_t lost; /* packets just before this one that were wanted, but found no room */
	uint32_t length;
	uint16_t captured;
	uint8_t point;        /* enum capture_event */
	uint8_t port, reason; /* indices into the result's `ports` and `reasons` */

	/*
	 * For the firewall's drops. The JSON names the rule, or is null if that has gone. It is
	 * left out while it would be the same as the last.
	 */
	uint32_t rule_slot;
	uint16_t rule_length;
};
