#include "fwd/mirror/flows.h"

#include <errno.h>
#include <stdio.h>

#include "fwd/mirror/mirror_parts.h"

enum {
	ENTRIES_PER_CALL = 1 << 15,
	CURSOR_FAMILY_SHIFT = 32,
};

const char *flow_state_name(enum flow_state state)
{
	static const char *const names[FLOW_STATES] = {
		[FLOW_STATE_ESTABLISHED] = "established", [FLOW_STATE_UNREPLIED] = "unreplied",
		[FLOW_STATE_PENDING] = "pending",         [FLOW_STATE_CLOSING] = "closing",
		[FLOW_STATE_HELPER] = "helper",
	};

	return names[state];
}

static enum flow_state state_of(const struct flow *reply, unsigned flags)
{
	const unsigned gate = reply->gate;

	if (flags & ENTRY_HELPED)
		return FLOW_STATE_HELPER;
	if (flags & ENTRY_CLOSING || (gate & GATE_DIVERTED && reply->protocol == IPPROTO_TCP))
		return FLOW_STATE_CLOSING;
	if (gate & (GATE_LINUX | GATE_DIVERTED))
		return FLOW_STATE_PENDING;
	return gate & GATE_UNREPLIED ? FLOW_STATE_UNREPLIED : FLOW_STATE_ESTABLISHED;
}

static struct flow_report report_entry(const struct flow_table *table, uint32_t number)
{
	const struct flow_entry *entry = &table->entries[number];
	const struct flow *reply = flow_of_entry(table, number, FLOW_REPLY);
	struct flow_report report = {.state = state_of(reply, entry->flags),
	                             .status = reply->status,
	                             .mark = entry->mark};
	uint32_t used_at = reply->protocol == IPPROTO_TCP
	                           ? 0
	                           : __atomic_load_n(&entry->made_at, __ATOMIC_RELAXED);

	for (int direction = 0; direction < FLOW_DIRECTIONS; direction++) {
		const struct flow *flow = flow_of_entry(table, number, direction);

		report.tuples[direction] = flow_tuple_of(flow, table->family);
		report.packets[direction] = flow_packets(flow, entry->half_laps[direction]);
		report.bytes[direction] = flow->bytes;
		used_at = RTE_MAX(used_at, (uint32_t)flow->used_at);
	}
	/* An entry that is being added has no time yet. */
	used_at = used_at ?: __atomic_load_n(&entry->asked_at, __ATOMIC_RELAXED);
	if (used_at != 0)
		report.idle_seconds = (double)(flow_clock() - used_at) / FLOW_TICKS_PER_SECOND;
	return report;
}

size_t flows_list(const struct fib *fib, uint64_t *cursor, struct flow_report *reports, size_t room)
{
	size_t count = 0, looked = 0;

	fib_begin_reading(fib);
	while (*cursor >> CURSOR_FAMILY_SHIFT < IP_FAMILIES && count < room &&
	       looked++ < ENTRIES_PER_CALL) {
		const struct flow_table *table = fib->flows[*cursor >> CURSOR_FAMILY_SHIFT];
		const uint32_t number = *cursor;

		if (table == NULL || number >= table->carved)
			*cursor |= UINT32_MAX;
		else if (flow_table_has_entry(table, number))
			reports[count++] = report_entry(table, number);
		++*cursor;
	}
	fib_end_reading(fib);
	if (*cursor >> CURSOR_FAMILY_SHIFT >= IP_FAMILIES)
		*cursor = FLOWS_END;
	return count;
}

bool flows_look_up(const struct fib *fib, const struct flow_tuple *tuple,
                   struct flow_report *report, enum flow_direction *direction)
{
	const struct flow_table *table;
	uint32_t number;

	fib_begin_reading(fib);
	table = fib->flows[tuple->source.family];
	number = table != NULL ? flow_table_find(table, tuple) : 0;
	if (number != 0) {
		*report = report_entry(table, number / FLOW_DIRECTIONS);
		*direction = number % FLOW_DIRECTIONS;
	}
	fib_end_reading(fib);
	return number != 0;
}

static void write_notice(const struct conntrack_part *part, struct flow_stats *stats)
{
	const int failure = part->failure;

	if (failure != 0)
		snprintf(
			stats->notice, sizeof(stats->notice),
			"connections are left to Linux, because conntrack cannot be followed: %s; %s",
			strerror(-failure),
			failure == -ENOMEM
				? "lower max_flows under [fwd], or raise the limit on memory"
				: "load the module nf_conntrack_netlink");
	else if (part->is_full && part->lacks_memory)
		snprintf(stats->notice, sizeof(stats->notice),
		         "further connections are left to Linux, because memory for the flow table "
		         "has run out; raise the limit on memory");
	else if (part->is_full)
		snprintf(stats->notice, sizeof(stats->notice),
		         "further connections are left to Linux, because the flow table is full; "
		         "raise max_flows under [fwd], which is %u",
		         (unsigned)stats->limit);
}

struct flow_stats mirror_flow_stats(const struct mirror *mirror)
{
	const struct conntrack_part *part = &mirror->conntrack;
	const struct entry_counters *counters = &part->follower.entries.counters;
	struct flow_stats stats = {.limit = part->follower.entries.settings.max_flows,
	                           .refused = counters->refused,
	                           .resyncs = part->follower.resyncs,
	                           .bytes = part->bytes};

	for (int family = 0; family < IP_FAMILIES; family++) {
		/* In this order, the difference is never negative. */
		const uint64_t removed = counters->removed[family];
		const uint64_t added = counters->added[family];

		stats.is_followed[family] = part->followed >> family & 1;
		stats.counts[family] = added - removed;
		stats.added += added;
		stats.removed += removed;
	}
	write_notice(part, &stats);
	return stats;
}

void mirror_configure_flows(struct mirror *mirror, struct conntrack_settings settings)
{
	conntrack_part_configure(&mirror->conntrack, settings);
}

void mirror_stop_flows(struct mirror *mirror)
{
	if (mirror != NULL)
		conntrack_part_stop(&mirror->conntrack);
}
