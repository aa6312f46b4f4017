/*
 * Requests of dbench's tbench client: two big-endian 32-bit counts, and filler. The first counts
 * the bytes that follow it. The reply is the second count again, and then that many bytes.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
	TBENCH_COUNT_BYTES = 4,
	TBENCH_SIZE_MAX = 1 << 20, /* the stock programs stop at 70,000 */
};

/* Starts zeroed, and is zeroed again for the next request. */
struct tbench_request {
	uint32_t seen; /* bytes */
	uint32_t following;
	uint32_t reply_size;
};

/* Returns how many of the bytes belong to the request. */
size_t tbench_feed(struct tbench_request *request, const uint8_t *bytes, size_t size);

bool tbench_is_whole(const struct tbench_request *request);

/* Whether what has come so far cannot be a request. */
bool tbench_is_bad(const struct tbench_request *request);
