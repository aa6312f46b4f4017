/* The TCP connections that Linux has, so that their punted segments can be told from a flood. */
#pragma once

#include <stdlib.h>
#include <string.h>

#include "fwd/base/ip.h"

struct connection {
	struct ip_address remote, local;
	uint8_t ports[4]; /* as in an arriving segment: the remote one, then ours */
};

/* Sorted by connection_compare(). It never changes once workers can reach it. */
struct connection_set {
	size_t count;
	struct connection connections[];
};

static inline int connection_compare(const void *a, const void *b)
{
	return memcmp(a, b, sizeof(struct connection));
}

static inline int connection_compare_remote(const void *remote, const void *connection)
{
	return memcmp(remote, &((const struct connection *)connection)->remote,
	              sizeof(struct ip_address));
}

static inline bool connection_set_has_remote(const struct connection_set *set,
                                             const struct ip_address *remote)
{
	return set != NULL && bsearch(remote, set->connections, set->count,
	                              sizeof(struct connection), connection_compare_remote) != NULL;
}

static inline bool connection_set_has(const struct connection_set *set,
                                      const struct connection *connection)
{
	return set != NULL && bsearch(connection, set->connections, set->count, sizeof(*connection),
	                              connection_compare) != NULL;
}
