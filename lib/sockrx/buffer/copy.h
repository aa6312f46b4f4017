/* Copying received bytes, which lie in short pieces that the reader's CPU has never seen. */
#pragma once

#include <stdint.h>
#include <sys/uio.h>

/* Copies `*piece`, and meanwhile starts fetching what follows it, up to `end`. */
void copy_piece(uint8_t *to, const struct iovec *piece, const struct iovec *end);

/* The same for a piece of under 64 KiB, whose Internet checksum it returns, not complemented. */
uint16_t copy_and_sum_piece(uint8_t *to, const struct iovec *piece, const struct iovec *end);
