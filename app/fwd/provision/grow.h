/* Arrays that know only their length: the capacity is the next power of two. */
#pragma once

#include <stdlib.h>

/* Returns `array` with room for one more item, or NULL, in which case `array` is still valid. */
static inline void *grow(void *array, size_t count, size_t item_size)
{
	if ((count & (count - 1)) != 0)
		return array;
	return reallocarray(array, count == 0 ? 1 : 2 * count, item_size);
}
