/* Seeded ip rules, with tables and VRFs for them. */
#pragma once

#include "path/lab.h"
#include "table/naive.h"

enum {
	RANDOM_VRFS = 2,
};

/* Makes the tables from the main one's prefixes and nexthops, and the VRFs' devices. */
void random_tables_add(struct lab *lab, struct random *random,
                       const struct naive main[IP_FAMILIES]);

/* Replaces a family's rules. Their prefixes are among those of `main`. */
void random_rules_set(struct lab *lab, struct random *random, const struct naive *main,
                      enum ip_family family);

/* Puts the iface into a VRF from 1 to RANDOM_VRFS. */
void iface_join_vrf(struct iface *iface, unsigned vrf);
