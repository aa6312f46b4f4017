/* What the nftables thread tells other threads about the ruleset. ../firewall.h hands it out. */
#pragma once

#include "fwd/mirror/cause/cause.h"
#include "fwd/policy/firewall.h"

enum firewall_entry_kind {
	FIREWALL_RULE,
	FIREWALL_POLICY, /* a base chain */
	FIREWALL_NAMED_COUNTER,
};

struct firewall_entry {
	uint8_t kind;         /* enum firewall_entry_kind */
	bool has_counter;     /* Linux counts for it. Of a rule's several counters, the first */
	bool drops_by_policy; /* of a base chain */
	bool is_nat; /* of a rule: only NAT chains lead to it, so it sees only first packets */
	uint32_t slot;
	uint64_t handle;
	const char *family, *table; /* "inet", "filter" */
	const char *name;           /* of its chain, or of the named counter */
	const char *comment;        /* or NULL. Like the names, it may hold any bytes */
	const char *slow;           /* why what reaches it is punted: "it uses reject". Or NULL */
};

/* The last generation that was compiled. It never changes. */
struct firewall_report {
	uint64_t compilations; /* as in the status, when it was made */

	/* The named counters, and then chain by chain: its rules, and its policy. */
	struct firewall_entry *entries;
	size_t count;

	uint32_t *places; /* by slot: one more than the entry's place, or 0 */
	size_t slot_count;
};

struct firewall_counts {
	uint64_t packets, bytes;             /* over both paths */
	uint64_t linux_packets, linux_bytes; /* Linux's share, as last read */
	uint64_t punted, unserved;           /* as in struct rule_counter */
};

enum {
	RANKED_RULES_MAX = 20
};

/* The highest rate comes first, and then the highest total. Those with no packets are left out. */
struct rule_ranking {
	struct ranked_rule {
		uint32_t slot;
		uint64_t total;
		double rate; /* packets a second, of late */
	} rules[RANKED_RULES_MAX];
	unsigned count;
};

struct firewall_status {
	uint8_t gaps[IP_FAMILIES]; /* enum firewall_gap */
	struct cause failure; /* why there is a lasting gap. One for a reload has no such cause */
	struct cause unread_set; /* the lookups in some set are punted until it has been read */
	struct conntrack_needs needs[IP_FAMILIES];

	uint64_t compilations, resyncs;
	size_t rules, slow_rules, sets, elements, bytes;

	/* Renewed once a second: by what was counted, punted, and kept from a service. */
	struct rule_ranking busiest, punting, unserved;
};

/* NULL if there is none: a ranking or a packet may name a rule that has just gone. */
static inline const struct firewall_entry *firewall_entry_at(const struct firewall_report *report,
                                                             uint32_t slot)
{
	return slot < report->slot_count && report->places[slot] != 0
	               ? &report->entries[report->places[slot] - 1]
	               : NULL;
}

/* A handle is unique in its table. This one searches all entries. */
static inline const struct firewall_entry *firewall_entry_find(const struct firewall_report *report,
                                                               const char *family,
                                                               const char *table, uint64_t handle)
{
	for (size_t i = 0; i < report->count; i++) {
		const struct firewall_entry *entry = &report->entries[i];

		if (entry->handle == handle && strcmp(entry->family, family) == 0 &&
		    strcmp(entry->table, table) == 0)
			return entry;
	}
	return NULL;
}
