/* Writes the entries of a provision to a file of the record, and reads them back. */
#pragma once

#include <stdio.h>

#include "provision/provision.h"

enum record_scope {
	/* The entries that an update is about to add, as fwd's own. */
	RECORD_NEW_ADDRESSES_AND_NEIGHBORS,
	RECORD_NEW_ROUTES,
	/* Every entry, and whether it is fwd's own. */
	RECORD_ALL,
};

/* Joins the entries of several files into one provision. Starts zeroed, but for `provision`. */
struct record_reader {
	struct provision *provision;
	ARRAY(uint8_t) address_states, neighbor_states, route_states; /* in the order of reading */
	struct undo_log *displaced;
	bool has_alternatives; /* two files give different routes for one place */
};

/* Differs between builds that cannot read each other's entries. */
uint32_t record_entries_format(void);

/* Returns how many entries it wrote. A failure shows in ferror(). */
size_t record_entries_write(FILE *file, const struct provision *provision, enum record_scope scope);

/* Returns 0, -ENOMEM, or -EBADMSG at the first entry that makes no sense. */
int record_entries_read(struct record_reader *reader, FILE *file);

/* Gives the provision its undo log, and frees the rest. Returns 0 or -errno. */
int record_entries_finish(struct record_reader *reader, const struct netns *netns);
