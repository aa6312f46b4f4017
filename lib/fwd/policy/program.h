/*
 * A ruleset compiled for one family.
 *
 * A rule is a list of steps that runs on a set of packets. Tests narrow the set, and the other
 * steps act on what is left. The compiler has followed nftables' registers to the fields that they
 * hold, so no step loads or moves anything.
 */
#pragma once

#include "fwd/policy/classifier.h"
#include "fwd/policy/field.h"
#include "fwd/policy/firewall.h"
#include "fwd/policy/word_range.h"

/* Sets of packets that the pipeline keeps as masks. */
enum trait {
	TRAIT_HAS_TRANSPORT, /* it is no later fragment */
	TRAIT_CT_KNOWN,      /* FIELD_CT says what conntrack would */
	TRAIT_CT_ENTRY,      /* conntrack has an entry for it, or is making one */
	TRAIT_UNTRANSLATED,
	TRAIT_LINK_KNOWN, /* it has an Ethernet header */
	TRAIT_SHOWS_TAG,  /* this hook sees that header with a VLAN tag */
	TRAITS
};

enum step_kind {
	/* Tests. */
	STEP_RANGE,           /* `range` */
	STEP_WIDE_RANGE,      /* `index` of a struct wide_range */
	STEP_ANY_RANGE,       /* of a struct any_range */
	STEP_LOOKUP,          /* of a struct set_step */
	STEP_TRAIT,           /* `index` is the trait */
	STEP_TRANSPORT_BYTES, /* `index` is how many the packet must have */
	LAST_TEST = STEP_TRANSPORT_BYTES,

	STEP_LIMIT, /* `limit` */
	STEP_COUNT, /* `index` is the slot */
	STEP_NOTRACK,
	STEP_STORE,       /* copies `field` to the fixed field `index` */
	STEP_SET_BITS,    /* the fixed `field` keeps the bits in `range.mask`, and is XORed with
	                     `range.low` */
	STEP_VERDICT,     /* `index` is a rule_verdict(), with a chain's index for its slot */
	STEP_VERDICT_MAP, /* of a struct set_step */
};

struct step {
	uint8_t kind; /* enum step_kind */
	uint8_t field, subject;
	bool is_inverted;
	bool punts_failures; /* they do not just skip the rule */
	union {
		struct word_range range;
		uint32_t index;
		struct limit *limit;
	};
};

/* A range of numbers that take several words. */
struct wide_range {
	uint8_t count, fields[DATA_BYTES / 4];
	uint32_t low[DATA_BYTES / 4], high[DATA_BYTES / 4];
};

struct any_range {
	uint8_t count, field_count, fields[2];
	struct word_range ranges[ANY_RANGES_MAX];
};

struct set_step {
	uint32_t set;
	uint8_t key_words, keys[SET_KEY_WORDS_MAX]; /* fields */
	uint8_t results;                            /* the first field for a map's value, or 0 */
	bool has_timeouts;
};

struct compiled_rule {
	uint32_t slot;
	uint32_t first_step, end_step;
	bool is_selective; /* its first step is a range of a packet's field, which few should be in
	                    */
	struct classifier *classifier; /* for a run that starts with this rule, or NULL */
};

struct compiled_chain {
	uint32_t slot;
	uint32_t first_rule, end_rule;
	uint32_t end_state_rule; /* see state_rules.h */
};

/* The stretches of netfilter's hooks, between which conntrack and routing do their work. */
enum place {
	PLACE_INGRESS,
	PLACE_BEFORE_REASSEMBLY,
	PLACE_BEFORE_TRACKING,
	PLACE_BEFORE_DNAT,
	PLACE_DNAT, /* the NAT chains of prerouting */
	PLACE_BEFORE_ROUTING,
	PLACE_INPUT,
	PLACE_FORWARD,
	PLACE_RAW_OUTPUT, /* before conntrack */
	PLACE_OUTPUT,
	PLACE_BEFORE_SNAT,
	PLACE_AFTER_SNAT,
	PLACE_EGRESS,
	PLACES
};

/* What has a base chain's priority, so that nothing tells which of the two Linux runs first. */
enum tie {
	TIE_NONE,
	TIE_TRACKING,    /* it matters to packets that the chain makes untracked */
	TIE_TRANSLATION, /* to those that are translated */
	TIE_CHAIN,       /* to all, as one of the two chains changes packets */
};

struct base_chain {
	uint32_t chain; /* its index */
	bool is_nat, drops_by_policy, counts_policy;
	uint8_t tie;
	ARRAY(int) ifindexes;
};

struct program {
	ARRAY(struct base_chain) places[PLACES]; /* each in Linux's order */
	ARRAY(struct compiled_chain) chains;     /* sorted by slot */
	ARRAY(struct compiled_rule) rules;
	ARRAY(struct step) steps;
	ARRAY(struct wide_range) wide_ranges;
	ARRAY(struct any_range) any_ranges;
	ARRAY(struct set_step) set_steps;

	struct field fields[FIELDS_MAX];
	unsigned field_count;

	struct conntrack_needs needs;
	bool filters_datagrams; /* a chain sees transit after Linux would have reassembled it */
	bool reads_ct_mark;
	bool may_read_later_fragments;
};

/* Computed fields that every program has, since the evaluator itself asks for them. */
enum {
	FIELD_OF_LENGTH = FIXED_FIELDS,
	FIELD_OF_TRANSPORT_SIZE,
	FIELDS_OF_IN, /* each enum iface_attribute in turn; they are filled together */
	FIELDS_OF_OUT = FIELDS_OF_IN + IFACE_ATTRIBUTES,
	COMMON_FIELDS = FIELDS_OF_OUT + IFACE_ATTRIBUTES,
};

/* The index of the chain with this slot, or -1. */
long program_find_chain(const struct program *program, uint32_t slot);
