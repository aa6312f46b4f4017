/* The page's files, which embed.py builds into fwd. */
#pragma once

#include <stddef.h>

struct asset {
	const char *path;
	const char *type;
	const unsigned char *bytes;
	size_t size;
};

/* Ends with an asset that has no path. */
extern const struct asset assets[];
