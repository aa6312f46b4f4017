/* The firewall's rules, policies and named counters, as people and programs are shown them. */
#pragma once

#include <jansson.h>

#include "fwd/mirror/firewall.h"

struct rule_name {
	char text[256];
};

/* As in `rule 7 of inet filter input ("ssh")`. Long names are cut, and it fits on one line. */
struct rule_name firewall_entry_name(const struct firewall_entry *entry);

/* What tells the entry from all others. Gives null for NULL. */
json_t *firewall_entry_json(const struct firewall_entry *entry);

/* The same with its counters. The caller holds the firewall. */
json_t *firewall_counted_json(const struct mirror *mirror, const struct firewall_entry *entry);

json_t *firewall_status_json(const struct firewall_status *status);

/* The `firewall` of `fwdctl stats`. Its size is bounded, however many rules there are. */
json_t *firewall_snapshot(struct mirror *mirror);
