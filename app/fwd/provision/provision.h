/* Addresses, neighbours and routes that fwd hands to Linux at start. */
#pragma once

#include <net/if.h>
#include <stddef.h>

#include "fwd/bounds.h"
#include "fwd/error.h"
#include "fwd/ip.h"
#include "fwd/linux/netns.h"

/* Where an entry was written. The path is borrowed. */
struct origin {
	const char *path;
	unsigned line;
};

struct provision_address {
	struct origin origin;
	struct ip_prefix prefix; /* with its host bits */
	char device[IFNAMSIZ];
};

/* The namespace that the entries are meant for, as far as the config describes it. */
struct provision_site {
	struct provision_twin {
		char name[IFNAMSIZ];
		unsigned mtu;
	} twins[PORTS_MAX];
	unsigned twin_count;
	const char *netns; /* NULL: fwd's own */
};

/* Starts zeroed. */
struct provision {
	struct provision_address *addresses;
	size_t address_count;
	size_t route_count;
};

int provision_add_address(struct provision *provision, const char *twin, const char *text,
                          struct origin origin, struct error *error);
int provision_check(struct provision *provision, const struct provision_site *site,
                    struct error *error);
void provision_free(struct provision *provision);

/*
 * Gives Linux everything in `provision`. The twins exist and are up, with or without carrier.
 * If Linux refuses an entry, the error names its file and line, and nothing is left applied.
 */
int provision_apply(const struct provision *provision, const struct netns *netns,
                    struct error *error);

/* Takes back what would outlive the twins, such as blackhole routes. */
void provision_withdraw(const struct provision *provision, const struct netns *netns);
