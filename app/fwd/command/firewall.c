/*
 * Lists the firewall a page at a time, so that a large one holds up nothing. Arguments: those of
 * rule_filter.h; `slow`; and `from`, which is the `next` of the page before. Pages belong together
 * while their `status` has the same `compilations`.
 */
#include "router/firewall.h"

#include "command/arguments.h"
#include "command/rule_filter.h"

enum {
	PAGE_ENTRIES = 512
};

static json_t *entries_json(const struct mirror *mirror, const struct firewall_report *report,
                            const struct rule_filter *filter, bool only_slow, uint32_t *at)
{
	json_t *entries = json_array();

	for (; *at < report->count && json_array_size(entries) < PAGE_ENTRIES; ++*at) {
		const struct firewall_entry *entry = &report->entries[*at];

		if (rule_filter_takes(filter, entry) &&
		    (!only_slow || entry->slow != NULL ||
		     mirror_firewall_counts(mirror, entry->slot).punted > 0))
			json_array_append_new(entries, firewall_counted_json(mirror, entry));
	}
	return entries;
}

static json_t *page_json(struct mirror *mirror, const struct firewall_report *report,
                         const struct control_call *call, struct error *error)
{
	struct firewall_status status = mirror_firewall_status(mirror);
	struct rule_filter filter;
	uint32_t at = 0;
	json_t *entries;

	if (argument_number(call, "from", 0, UINT32_MAX, &at, error) != 0 ||
	    rule_filter_read(&filter, call, report, error) != 0)
		return NULL;
	status.compilations = report->compilations;
	entries = entries_json(mirror, report, &filter, argument_text(call, "slow") != NULL, &at);
	return json_pack("{s:o, s:o, s:o?}", "status", firewall_status_json(&status), "entries",
	                 entries, "next", at < report->count ? json_sprintf("%u", at) : NULL);
}

json_t *command_firewall(struct command_context *context, struct control_call *call,
                         struct error *error)
{
	struct mirror *mirror = context->router->mirror;
	json_t *page;

	/* The first page waits until Linux's share of the counters has been read afresh. */
	if (argument_text(call, "from") == NULL) {
		if (call->ticket == 0)
			call->ticket = mirror_request_firewall_counts(mirror);
		if (!mirror_has_firewall_counts(mirror, call->ticket))
			return NULL;
	}
	page = page_json(mirror, mirror_hold_firewall(mirror), call, error);
	mirror_release_firewall(mirror);
	return page;
}
