/* One ip rule as Linux has it, and the compiler that makes the workers' list from all of them. */
#pragma once

#include <stddef.h>

#include "fwd/base/ip.h"

struct route_rules;

enum ip_rule_action {
	IP_RULE_LOOKUP,
	IP_RULE_GOTO,
	IP_RULE_BLACKHOLE,
	IP_RULE_REJECT,  /* unreachable and prohibit */
	IP_RULE_UNKNOWN, /* what matches is punted */
};

/* Matches if the port's bits in `mask` are from `low` to `high`. */
struct port_selector {
	uint16_t mask, low, high;
};

/* A selector that is zero matches everything. */
struct ip_rule {
	uint32_t priority;
	enum ip_rule_action action;
	uint32_t table;  /* of a lookup without `l3mdev` */
	uint32_t target; /* of a goto: it goes on with the first rule of at least this priority */
	bool suppresses;
	uint8_t suppress_length;

	bool is_inverted;
	bool never_matches; /* before inversion: for another user, a tunnel, a missing interface */
	bool is_l3mdev;     /* it matches in any VRF, and takes that one's table */
	struct ip_prefix from, to;
	uint32_t iif, oif; /* ifindexes */
	bool iif_is_vrf;   /* it matches all that is in that VRF, as on newer kernels */
	uint32_t mark, mark_mask;
	uint8_t tos, tos_mask; /* the whole byte, as in a header */
	uint32_t flow_label, flow_label_mask;
	uint8_t protocol;
	struct port_selector source_port, destination_port;
};

/*
 * Compiles all of a family's rules, in Linux's order, for fib_set_rules(). Rules that can do
 * nothing may be left out, and an empty table `default` should be. `*compiled` becomes NULL if they
 * only try `local` and then `main`. Returns 0 or -ENOMEM.
 */
int route_rules_compile(const struct ip_rule *rules, size_t count, enum ip_family family,
                        struct route_rules **compiled);
