/* Picks entries of the firewall by the arguments `family`, `table` and `chain`. */
#pragma once

#include "control/socket.h"
#include "fwd/mirror/firewall.h"

struct rule_filter {
	const char *family, *table, *chain; /* NULL stands for any. They belong to the call */
};

/* Fails, naming what there is, if one of the three matches no entry. */
int rule_filter_read(struct rule_filter *filter, const struct control_call *call,
                     const struct firewall_report *report, struct error *error);

bool rule_filter_takes(const struct rule_filter *filter, const struct firewall_entry *entry);

/* The one rule or base chain with that handle, or NULL with an error. */
const struct firewall_entry *rule_filter_find(const struct rule_filter *filter,
                                              const struct firewall_report *report, uint64_t handle,
                                              struct error *error);
