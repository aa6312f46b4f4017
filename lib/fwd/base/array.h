/* An array that grows as it is filled. It starts zeroed, and its `items` are for free(). */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#define ARRAY(type) \
	struct { \
		type *items; \
		size_t count, room; \
	}

/* Makes room for one more item. Returns false if memory has run out; nothing has changed then. */
#define array_reserve(array) \
	array_make_room((void **)&(array)->items, (array)->count, &(array)->room, \
	                sizeof(__typeof__(*(array)->items)))

/* Appends an item, and returns as array_reserve() does. */
#define array_push(array, item) \
	(array_reserve(array) && ((array)->items[(array)->count++] = (item), true))

bool array_make_room(void **items, size_t count, size_t *room, size_t item_size);
