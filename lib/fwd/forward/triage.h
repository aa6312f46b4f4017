/* Picks out, among frames that are Linux's, those that must survive a flood of the rest. */
#pragma once

#include "fwd/packet/reason.h"
#include "fwd/table/fib.h"

/*
 * The reason under which to punt a frame of `length` bytes, of which only the Ethernet header need
 * be sound: neighbour discovery, a routing protocol, a known connection, a tunnel that ends here,
 * or else `otherwise`.
 */
enum reason triage(const struct fib *fib, const uint8_t *frame, unsigned length,
                   enum reason otherwise);
