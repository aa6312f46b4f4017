#include "fwd/base/array.h"

#include <stdlib.h>

bool array_make_room(void **items, size_t count, size_t *room, size_t item_size)
{
	size_t larger = 2 * count + 16;
	void *moved;

	if (count < *room)
		return true;
	moved = reallocarray(*items, larger, item_size);
	if (moved == NULL)
		return false;
	*items = moved;
	*room = larger;
	return true;
}
