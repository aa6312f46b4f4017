/*
 * Names the rules that dropped captured packets, and follows the one rule that a capture may ask
 * for. Workers know a rule only by its slot, which a reload may change or give to another.
 */
#pragma once

#include "fwd/mirror/firewall.h"

/* Starts zeroed. All but `slot` is the control thread's. */
struct rule_watch {
	bool is_for_one_rule;
	_Atomic uint32_t slot; /* of that rule; NO_SLOT while it is gone */
	char family[8], table[NFT_TABLE_MAXNAMELEN];
	uint64_t handle;

	uint64_t compilations; /* of the ruleset last seen */
	uint32_t named_slot;
};

void rule_watch_choose(struct rule_watch *watch, const struct firewall_entry *entry);

/* Takes note of a report that has just been held. */
void rule_watch_update(struct rule_watch *watch, const struct firewall_report *report);

/* Writes the JSON of protocol/capture.h for a slot, and returns its length. */
size_t rule_watch_name(struct rule_watch *watch, const struct firewall_report *report,
                       uint32_t slot, char *buffer);
