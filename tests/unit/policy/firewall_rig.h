/* The path's lab with a ruleset that a test writes expression by expression. */
#pragma once

#include "fwd/policy/firewall.h"
#include "path/lab.h"

enum {
	RIG_SETS = 8,
	RIG_ELEMENTS = 40,
};

struct rig_set {
	struct set *set;
	ARRAY(struct set_element) elements;
};

struct firewall_rig {
	struct lab lab;
	struct ruleset ruleset;
	struct rig_set sets[RIG_SETS];
	struct rule_counters counters;
	struct firewall *firewall;
	uint32_t slots; /* the last that was handed out */
	uint64_t commits;
	char slow_rule[128];
};

/* Criterion runs each test in a process of its own. */
extern struct firewall_rig rig;

void rig_open(void);
void rig_close(void);

/* Takes the ruleset out of force, and empties it. */
void rig_flush(void);

/* Returns its index. It is of the family inet, in a table of its own. */
size_t rig_chain(enum chain_hook hook, int priority);
struct chain *rig_chain_at(size_t chain);
uint32_t rig_set(struct set_shape shape, bool gives_verdicts);
void rig_element(uint32_t set, struct set_element element);

/* Returns the rule's slot, which any counter in it gets too. */
uint32_t rig_add_rule(size_t chain, const struct expression *expressions, size_t count);
#define RULE(chain, ...) \
	rig_add_rule(chain, (struct expression[]){__VA_ARGS__}, \
	             sizeof((struct expression[]){__VA_ARGS__}) / sizeof(struct expression))

/* Compiles the ruleset, and puts it in force. */
void rig_commit(void);

static inline struct rule_totals rig_totals(uint32_t slot)
{
	return rule_counters_sum(&rig.counters, slot);
}

#define LOAD(header, at, bytes) \
	{ \
		EXPRESSION_PAYLOAD, .length = (bytes), .payload = { \
			NFT_PAYLOAD_##header##_HEADER, \
			at \
		} \
	}
#define EQUALS(bytes, ...) \
	{ \
		EXPRESSION_RANGE, .length = (bytes), .range = { {__VA_ARGS__}, {__VA_ARGS__} } \
	}
#define DPORT(port) LOAD(TRANSPORT, 2, 2), EQUALS(2, (port) >> 8, (port)&0xff)
#define CT_STATE(state) {EXPRESSION_CT, .key = NFT_CT_STATE}, EQUALS(1, NF_CT_STATE_BIT(state))
#define COUNTER \
	{ \
		EXPRESSION_COUNTER \
	}
#define VERDICT(action) \
	{ \
		EXPRESSION_VERDICT, .verdict = ACTION_##action \
	}
