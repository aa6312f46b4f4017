/*
 * The addresses, neighbours and routes of a config file. This folder reads them from text and
 * checks them together. apply/ gives them to Linux.
 */
#pragma once

#include <net/if.h>
#include <stddef.h>

#include "fwd/base/array.h"
#include "fwd/base/bounds.h"
#include "fwd/base/error.h"
#include "fwd/base/ip.h"
#include "fwd/linux/netns.h"

enum {
	ROUTE_FILES_MAX = 4096,
	IPV6_MTU_MIN = 1280, /* RFC 8200 5 */
};

/* Where an entry was written. The path is borrowed. */
struct origin {
	const char *path;
	unsigned line;
};

/* The namespace that the entries are meant for, as far as the config describes it. */
struct provision_site {
	struct provision_twin {
		char name[IFNAMSIZ], interface[IFNAMSIZ]; /* the port's, and Linux's for it */
		bool is_borrowed; /* so it may have addresses that the config does not know */
		unsigned mtu;
	} twins[PORTS_MAX];
	unsigned twin_count;
	const char *netns; /* NULL: fwd's own */
};

/* Starts zeroed. */
struct provision {
	ARRAY(struct provision_address) addresses;
	ARRAY(struct provision_neighbor) neighbors;
	ARRAY(struct provision_route) routes;

	uint32_t *route_slots; /* a hash table by prefix, of indices plus one */
	size_t route_slot_count;
	void *route_specs;   /* a search tree of the distinct ones */
	ARRAY(char *) paths; /* of the route files */

	struct undo_log *undo_log; /* which of the entries are fwd's own in Linux */
};

/* The errors of these four, and of provision_check(), name their file and line. */
int provision_add_address(struct provision *provision, const char *twin, const char *text,
                          struct origin origin, struct error *error);
int provision_add_neighbor(struct provision *provision, const char *text, struct origin origin,
                           struct error *error);
int provision_add_route(struct provision *provision, const char *text, struct origin origin,
                        struct error *error);
/* A relative `name` starts from the directory of the file that names it. */
int provision_add_file(struct provision *provision, const char *name, struct origin origin,
                       struct error *error);

/*
 * Refuses what Linux is sure to refuse, and warns of what needs an interface other than a twin.
 * Call it once, after the last addition. The entries then call each port by its interface's name.
 */
int provision_check(struct provision *provision, const struct provision_site *site,
                    struct error *error);

void provision_free(struct provision *provision);
