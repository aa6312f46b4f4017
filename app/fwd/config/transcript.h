/*
 * A config file's settings as they were written. A reload compares two of these, so it notices a
 * change to any key, also to one that it knows nothing of.
 */
#pragma once

#include <stddef.h>

#include "fwd/base/array.h"
#include "fwd/base/error.h"

struct transcript_line {
	const char *kind;
	char *section;   /* "port em0" */
	const char *key; /* "" for the section's header */
	char *value;
};

/* Starts zeroed. */
struct transcript {
	ARRAY(struct transcript_line) lines;
};

/* `kind` and `key` are borrowed. A key belongs to the last section. */
int transcript_add_section(struct transcript *transcript, const char *kind, const char *name,
                           struct error *error);
int transcript_add_key(struct transcript *transcript, const char *key, const char *value,
                       struct error *error);
void transcript_free(struct transcript *transcript);

/* The first value of the key, or NULL. */
const char *transcript_value(const struct transcript *transcript, const char *section,
                             const char *key);
