#include "sockrx/stack/stack.h"

#include <sodium.h>
#include <stdlib.h>
#include <string.h>

_Static_assert(SECRET_SIZE == crypto_shorthash_KEYBYTES, "secrets are SipHash keys");

uint64_t keyed_hash(const uint8_t secret[SECRET_SIZE], const void *data, size_t size)
{
	uint64_t hash;

	crypto_shorthash((unsigned char *)&hash, data, size, secret);
	return hash;
}

void *calloc_aligned(size_t size)
{
	void *memory = aligned_alloc(RTE_CACHE_LINE_SIZE, RTE_CACHE_LINE_ROUNDUP(size));

	return memory ? memset(memory, 0, size) : NULL;
}
