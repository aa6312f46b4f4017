#pragma once

/*
 * Starts to fetch a line that may be as far away as main memory, but only into the L2 cache. A
 * request for L1 holds one of that cache's few miss buffers until the line has come. This kind lets
 * go of it, so that a CPU which tells the two apart has about twice as many lines on their way.
 */
static inline __attribute__((always_inline)) void prefetch_far(const void *address)
{
	__builtin_prefetch(address, 0, 2);
}
