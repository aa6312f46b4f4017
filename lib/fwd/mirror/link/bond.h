/* What Linux's bonding driver does with a bond's frames, as far as the fast path can do the same.
 */
#pragma once

#include "fwd/mirror/link/interface_table.h"

/* A bit for each port that the bond sends by now. */
uint32_t bond_senders(const struct interface_table *table, const struct interface_view *bond);

/*
 * Whether anything may want frames for other MACs than the bond's own. Linux hands its list of
 * those to the members, and only they become promiscuous.
 */
bool bond_is_promiscuous(const struct interface_table *table, const struct interface_view *bond);

/* Whether the bond takes what a member receives for the bond's MAC. */
bool bond_takes_from(const struct link *bond, const struct link *member);

enum bond_policy bond_policy_of(const struct link *bond);

/* Why its transit in one direction must go through Linux, whatever is stacked on it. */
struct cause bond_cause(const struct interface_table *table, const struct interface_view *bond,
                        enum direction direction);

/* As `ip link` has them. */
const char *bond_mode_name(const struct link *bond);
const char *bond_policy_name(const struct link *bond);

/* "active", "backup" or "down". */
const char *bond_member_state(const struct interface_view *bond,
                              const struct interface_view *member);
