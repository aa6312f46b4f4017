/* The firewall as workers see it, and the compiler that makes its programs from a ruleset. */
#pragma once

#include "fwd/base/ip.h"
#include "fwd/policy/conntrack_needs.h"
#include "fwd/policy/ruleset.h"

struct program;

/* What a generation that is not compiled yet, or cannot be, may concern. That is punted. */
enum firewall_gap {
	GAP_NONE,
	GAP_LOCAL, /* the input and output hooks */
	GAP_ALL,
};

/*
 * It is published as the fib's `firewall`, never changes there, and is replaced whole. A family
 * with no program and no gap is not filtered. Without any such, the pointer should be NULL.
 */
struct firewall {
	const struct program *programs[IP_FAMILIES];
	uint8_t gaps[IP_FAMILIES]; /* enum firewall_gap */
	const struct rule_counters *counters;
	uint64_t serial; /* no two that have programs share one */

	/* As in the ruleset. NULL for one that cannot be read, and then its lookups are punted. */
	const struct set_version *sets[];
};

/* Whether the family's packets have to pass it. It may be NULL. */
static inline bool firewall_filters(const struct firewall *firewall, enum ip_family family)
{
	return firewall != NULL &&
	       (firewall->programs[family] != NULL || firewall->gaps[family] != GAP_NONE);
}

/* Is told of each rule or base chain that punts what reaches some part of it: "it uses reject". */
typedef void slow_rule_listener(void *context, uint32_t slot, const char *why);

/*
 * Sets `*compiled` to what judges the packets of one family, or to NULL if no chain that sees them
 * does anything. Returns 0 or -ENOMEM.
 */
int program_compile(const struct ruleset *ruleset, enum ip_family family,
                    slow_rule_listener *listener, void *context, struct program **compiled);
void program_destroy(struct program *program);

struct conntrack_needs program_needs(const struct program *program);
size_t program_bytes(const struct program *program);
