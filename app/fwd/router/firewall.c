#include "router/firewall.h"

#include <stdio.h>

#include "control/socket.h"

enum {
	/* Each is a few series in Prometheus. */
	STEADY_COUNTERS_MAX = 200,
	COUNTERS_MAX = STEADY_COUNTERS_MAX + 2 * RANKED_RULES_MAX,
};

struct rule_name firewall_entry_name(const struct firewall_entry *entry)
{
	struct rule_name name;
	char *end = name.text;

	if (entry->kind == FIREWALL_NAMED_COUNTER)
		end += sprintf(end, "counter %.48s of %.8s %.48s", entry->name, entry->family,
		               entry->table);
	else if (entry->kind == FIREWALL_POLICY)
		end += sprintf(end, "the policy of %.8s %.48s %.48s", entry->family, entry->table,
		               entry->name);
	else
		end += sprintf(end, "rule %llu of %.8s %.48s %.48s",
		               (unsigned long long)entry->handle, entry->family, entry->table,
		               entry->name);
	if (entry->comment != NULL)
		end += sprintf(end, " (\"%.64s\")", entry->comment);
	for (char *at = name.text; at < end; at++) {
		if ((uint8_t)*at < ' ' || *at == 0x7f)
			*at = '?';
	}
	return name;
}

static json_t *text_or_null(const char *text)
{
	return text != NULL ? control_text(text) : json_null();
}

json_t *firewall_entry_json(const struct firewall_entry *entry)
{
	static const char *const kinds[] = {[FIREWALL_RULE] = "rule",
	                                    [FIREWALL_POLICY] = "policy",
	                                    [FIREWALL_NAMED_COUNTER] = "counter"};
	json_t *object;

	if (entry == NULL)
		return json_null();
	object =
		json_pack("{s:o, s:s, s:s, s:o, s:o, s:I, s:o}", "name",
	                  control_text(firewall_entry_name(entry).text), "kind", kinds[entry->kind],
	                  "family", entry->family, "table", control_text(entry->table),
	                  entry->kind == FIREWALL_NAMED_COUNTER ? "counter" : "chain",
	                  control_text(entry->name), "handle", (json_int_t)entry->handle, "comment",
	                  text_or_null(entry->comment));
	if (entry->kind == FIREWALL_POLICY)
		json_object_set_new(object, "policy",
		                    json_string(entry->drops_by_policy ? "drop" : "accept"));
	return object;
}

/* An operator can give a counter any value, and JSON's integers are signed here. */
static json_t *count_json(uint64_t count)
{
	return json_integer(count <= INT64_MAX ? (json_int_t)count : INT64_MAX);
}

json_t *firewall_counted_json(const struct mirror *mirror, const struct firewall_entry *entry)
{
	struct firewall_counts counts = mirror_firewall_counts(mirror, entry->slot);
	json_t *object = firewall_entry_json(entry);

	json_object_set_new(object, "fast", json_boolean(entry->slow == NULL));
	json_object_set_new(object, "cause", text_or_null(entry->slow));
	json_object_set_new(object, "nat", json_boolean(entry->is_nat));
	json_object_set_new(object, "has_counter", json_boolean(entry->has_counter));
	json_object_set_new(object, "packets", count_json(counts.packets));
	json_object_set_new(object, "bytes", count_json(counts.bytes));
	json_object_set_new(object, "linux_packets", count_json(counts.linux_packets));
	json_object_set_new(object, "linux_bytes", count_json(counts.linux_bytes));
	json_object_set_new(object, "punted", count_json(counts.punted));
	json_object_set_new(object, "unserved", count_json(counts.unserved));
	return object;
}

json_t *firewall_status_json(const struct firewall_status *status)
{
	return json_pack("{s:I, s:I, s:I, s:I, s:I, s:I, s:o, s:o}", "rules",
	                 (json_int_t)status->rules, "slow_rules", (json_int_t)status->slow_rules,
	                 "sets", (json_int_t)status->sets, "elements", (json_int_t)status->elements,
	                 "bytes", (json_int_t)status->bytes, "compilations",
	                 (json_int_t)status->compilations, "failure",
	                 text_or_null(cause_text(&status->failure)), "unread_set",
	                 text_or_null(cause_text(&status->unread_set)));
}

static json_t *ranking_json(const struct mirror *mirror, const struct firewall_report *report,
                            const struct rule_ranking *ranking)
{
	json_t *list = json_array();

	for (unsigned i = 0; i < ranking->count; i++) {
		const struct firewall_entry *entry =
			firewall_entry_at(report, ranking->rules[i].slot);
		json_t *object;

		if (entry == NULL)
			continue;
		object = firewall_counted_json(mirror, entry);
		json_object_set_new(object, "rate", json_real(ranking->rules[i].rate));
		json_array_append_new(list, object);
	}
	return list;
}

struct entry_choice {
	const struct firewall_entry *entries[COUNTERS_MAX];
	unsigned count;
};

static void choose(struct entry_choice *choice, const struct firewall_entry *entry)
{
	for (unsigned i = 0; i < choice->count; i++) {
		if (choice->entries[i] == entry)
			return;
	}
	if (entry != NULL)
		choice->entries[choice->count++] = entry;
}

static void choose_ranked(struct entry_choice *choice, const struct firewall_report *report,
                          const struct rule_ranking *ranking)
{
	for (unsigned i = 0; i < ranking->count; i++)
		choose(choice, firewall_entry_at(report, ranking->rules[i].slot));
}

/*
 * The entries for Prometheus. The first ones of the ruleset have places of their own, so that their
 * series have no gaps. The rest of the room is for those that stand out at the moment.
 */
static json_t *counters_json(const struct mirror *mirror, const struct firewall_report *report,
                             const struct firewall_status *status)
{
	struct entry_choice choice = {0};
	json_t *list = json_array();

	for (size_t i = 0; i < report->count && choice.count < STEADY_COUNTERS_MAX; i++) {
		if (report->entries[i].has_counter || report->entries[i].slow != NULL)
			choose(&choice, &report->entries[i]);
	}
	choose_ranked(&choice, report, &status->punting);
	choose_ranked(&choice, report, &status->busiest);
	for (unsigned i = 0; i < choice.count; i++)
		json_array_append_new(list, firewall_counted_json(mirror, choice.entries[i]));
	return list;
}

json_t *firewall_snapshot(struct mirror *mirror)
{
	const struct firewall_report *report = mirror_hold_firewall(mirror);
	struct firewall_status status = mirror_firewall_status(mirror);
	json_t *object = firewall_status_json(&status);

	json_object_set_new(object, "busiest", ranking_json(mirror, report, &status.busiest));
	json_object_set_new(object, "punting", ranking_json(mirror, report, &status.punting));
	json_object_set_new(object, "unserving", ranking_json(mirror, report, &status.unserved));
	json_object_set_new(object, "counters", counters_json(mirror, report, &status));
	mirror_release_firewall(mirror);
	return object;
}
