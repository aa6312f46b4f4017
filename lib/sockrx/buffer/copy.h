/* Copying received bytes, which lie in short pieces that the reader's CPU has never seen. */
#pragma once

#include <stdint.h>
#include <sys/uio.h>

/* Copies `*piece`, and meanwhile starts fetching what follows it, up to `end`. */
void copy_piece(uint8_t *to, const struct iovec *piece, const struct iovec *end);
