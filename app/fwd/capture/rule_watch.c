#include "capture/rule_watch.h"

#include <stdio.h>

#include "protocol/capture.h"
#include "router/firewall.h"

void rule_watch_choose(struct rule_watch *watch, const struct firewall_entry *entry)
{
	watch->is_for_one_rule = true;
	watch->slot = entry->slot;
	watch->handle = entry->handle;
	snprintf(watch->family, sizeof(watch->family), "%s", entry->family);
	snprintf(watch->table, sizeof(watch->table), "%s", entry->table);
}

void rule_watch_update(struct rule_watch *watch, const struct firewall_report *report)
{
	const struct firewall_entry *entry;

	if (report->compilations == watch->compilations)
		return;
	watch->compilations = report->compilations;
	watch->named_slot = NO_SLOT;
	if (!watch->is_for_one_rule)
		return;
	entry = firewall_entry_find(report, watch->family, watch->table, watch->handle);
	watch->slot = entry != NULL ? entry->slot : NO_SLOT;
}

size_t rule_watch_name(struct rule_watch *watch, const struct firewall_report *report,
                       uint32_t slot, char *buffer)
{
	json_t *rule;
	size_t length;

	if (slot == watch->named_slot)
		return 0;
	watch->named_slot = slot;
	rule = firewall_entry_json(firewall_entry_at(report, slot));
	length = json_dumpb(rule, buffer, CAPTURE_RULE_MAX, JSON_COMPACT | JSON_ENCODE_ANY);
	json_decref(rule);
	return length > 0 && length <= CAPTURE_RULE_MAX ? length : (size_t)sprintf(buffer, "null");
}
