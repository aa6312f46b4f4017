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

bool versioned_copy(void *ours, size_t our_size, const void *theirs, size_t first_size)
{
	size_t size = *(const size_t *)theirs;

	if (size < first_size)
		return false;
	for (size_t i = our_size; i < size; i++)
		if (((const uint8_t *)theirs)[i])
			return false;
	memset(ours, 0, our_size);
	memcpy(ours, theirs, RTE_MIN(size, our_size));
	return true;
}

void *calloc_aligned(size_t size)
{
	void *memory = aligned_alloc(RTE_CACHE_LINE_SIZE, RTE_CACHE_LINE_ROUNDUP(size));

	return memory ? memset(memory, 0, size) : NULL;
}
