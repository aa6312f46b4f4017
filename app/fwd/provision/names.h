/* The names that `ip` has for protocols, tables and scopes: Linux's, and this machine's own. */
#pragma once

#include "provision/words.h"

enum name_kind {
	NAME_PROTOCOL,
	NAME_TABLE,
	NAME_SCOPE,
	NAME_KINDS
};

/* The last name of each kind, which spares a search for each of a million routes. Starts zeroed. */
struct name_cache {
	struct name_entry {
		char name[64];
		uint32_t number;
	} last[NAME_KINDS];
};

/* Takes the next word as a name or number of that kind. */
int names_take(struct name_cache *cache, enum name_kind kind, struct words *words, uint32_t *number,
               struct error *error);
