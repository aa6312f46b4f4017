/* FNV-1a, for the control thread to tell things apart by. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#define HASH_START UINT64_C(0xcbf29ce484222325)

static inline uint64_t hash_bytes(uint64_t hash, const void *data, size_t size)
{
	for (size_t i = 0; i < size; i++)
		hash = (hash ^ ((const uint8_t *)data)[i]) * UINT64_C(0x100000001b3);
	return hash;
}

static inline uint64_t hash_number(uint64_t hash, uint32_t number)
{
	return hash_bytes(hash, &number, sizeof(number));
}

/* The last steps of SplitMix64, after which each bit depends on all that were given. */
static inline uint64_t hash_scramble(uint64_t bits)
{
	bits = (bits ^ bits >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
	bits = (bits ^ bits >> 27) * UINT64_C(0x94d049bb133111eb);
	return bits ^ bits >> 31;
}
