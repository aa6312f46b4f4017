/* Runs the rig's ruleset on one packet as Linux does, register by register, with no compiler. */
#pragma once

#include "policy/firewall_rig.h"

struct reference_packet {
	uint8_t ip[RTE_ETHER_MTU];
	unsigned length;
	enum ip_family family;
	uint32_t mark;
	const struct iface *in, *out;
	uint8_t registers[4 * REGISTERS];
	struct rule_totals *counters; /* by slot */
};

/* From an untagged frame on port 0. */
void reference_begin(struct reference_packet *packet, const struct rte_mbuf *frame);

/* Runs any expression but a verdict or a verdict map. Returns whether the rule goes on. */
bool reference_step(struct reference_packet *packet, const struct expression *expression);

/* Runs the hook's base chains, which must be in their order. Returns whether all accept. */
bool reference_hook(struct reference_packet *packet, enum chain_hook hook);

/* For a frame that is forwarded without the ruleset. Adds to `counters`, which go by slot. */
verdict_t reference_verdict(const struct rte_mbuf *frame, struct rule_totals *counters);
