#include "command/rule_filter.h"

#include "command/arguments.h"
#include "router/firewall.h"
#include "syntax/suggest.h"

static bool is_wanted(const char *wanted, const char *name)
{
	return wanted == NULL || (name != NULL && strcmp(wanted, name) == 0);
}

static const char *family_of(const struct firewall_entry *entry)
{
	return entry->family;
}

static const char *table_of(const struct firewall_entry *entry)
{
	return entry->table;
}

static const char *chain_of(const struct firewall_entry *entry)
{
	return entry->kind != FIREWALL_NAMED_COUNTER ? entry->name : NULL;
}

bool rule_filter_takes(const struct rule_filter *filter, const struct firewall_entry *entry)
{
	return is_wanted(filter->family, entry->family) && is_wanted(filter->table, entry->table) &&
	       is_wanted(filter->chain, chain_of(entry));
}

typedef const char *name_function(const struct firewall_entry *entry);

/* Checks that `wanted` is the name of some entry that the filter takes so far. */
static int check_name(const struct rule_filter *filter, const struct firewall_report *report,
                      const char *kind, const char *wanted, name_function *name_of,
                      struct error *error)
{
	struct suggestion suggestion = {.word = wanted};
	json_t *names, *unused;
	const char *name;

	if (wanted == NULL)
		return 0;
	for (size_t i = 0; i < report->count; i++) {
		if (rule_filter_takes(filter, &report->entries[i]) &&
		    is_wanted(wanted, name_of(&report->entries[i])))
			return 0;
	}
	names = json_object();
	for (size_t i = 0; i < report->count; i++) {
		name = name_of(&report->entries[i]);
		if (name != NULL && rule_filter_takes(filter, &report->entries[i]))
			json_object_set_new(names, name, json_null());
	}
	json_object_foreach(names, name, unused) {
		suggestion_offer(&suggestion, name);
	}
	error_format(error, "there is no %s `%.64s` with a rule or a policy%s", kind, wanted,
	             json_object_size(names) > 0 ? suggestion_cure(&suggestion)
	                                         : "\n  `fwdctl firewall` lists all there are");
	json_decref(names);
	return -ENOENT;
}

int rule_filter_read(struct rule_filter *filter, const struct control_call *call,
                     const struct firewall_report *report, struct error *error)
{
	const char *family = argument_text(call, "family"), *table = argument_text(call, "table"),
		   *chain = argument_text(call, "chain");

	*filter = (struct rule_filter){0};
	if (check_name(filter, report, "family", family, family_of, error) != 0)
		return -ENOENT;
	filter->family = family;
	if (check_name(filter, report, "table", table, table_of, error) != 0)
		return -ENOENT;
	filter->table = table;
	if (check_name(filter, report, "chain", chain, chain_of, error) != 0)
		return -ENOENT;
	filter->chain = chain;
	return 0;
}

const struct firewall_entry *rule_filter_find(const struct rule_filter *filter,
                                              const struct firewall_report *report, uint64_t handle,
                                              struct error *error)
{
	const struct firewall_entry *found = NULL;

	for (size_t i = 0; i < report->count; i++) {
		const struct firewall_entry *entry = &report->entries[i];

		if (entry->handle != handle || entry->kind == FIREWALL_NAMED_COUNTER ||
		    !rule_filter_takes(filter, entry))
			continue;
		if (found != NULL) {
			error_format(error,
			             "both %s and %s have that handle\n"
			             "  choose with --table or --family",
			             firewall_entry_name(found).text,
			             firewall_entry_name(entry).text);
			return NULL;
		}
		found = entry;
	}
	if (found == NULL)
		error_format(
			error,
			"no rule or policy has the handle %llu\n  `fwdctl firewall` lists them",
			(unsigned long long)handle);
	return found;
}
