/*
 * Turns the expressions of a rule's message into those of policy/ruleset.h. What it cannot say
 * exactly becomes EXPRESSION_UNSUPPORTED.
 */
#pragma once

#include "fwd/mirror/nft/catalog.h"

enum {
	/* iptables' matches use no register. They get the last four, which iptables leaves alone.
	 */
	SCRATCH_REGISTER = REGISTERS - DATA_BYTES / sizeof(uint32_t),
};

/* The caller sets the first part, and zeroes the rest. */
struct rule_decoder {
	struct catalog *catalog;
	struct nft_item *item;
	struct rule *rule;

	/* Gives a set that a rule looks in its place in the ruleset. Returns 0 or -errno. */
	int (*use_set)(void *context, struct nft_set *set);
	void *context;

	const char *comment; /* of iptables' comment match, or NULL */
	int result;

	const struct nlattr *list, *current;
	unsigned limits;
	bool has_counter, uses_scratch, has_ended;
};

/* `list` is the NFTA_RULE_EXPRESSIONS. Returns 0, -ENOMEM, or what `use_set` did. */
int decode_rule(struct rule_decoder *decoder, const struct nlattr *list);

/* By the expression's name alone. An unknown one may. */
bool decoder_may_use_conntrack(const char *name);

/* The rest is for expression.c and the xt files. */
void decoder_emit(struct rule_decoder *decoder, struct expression expression);
void decoder_emit_unsupported(struct rule_decoder *decoder, const char *name,
                              bool may_use_conntrack);
void decoder_emit_timeout_policy(struct rule_decoder *decoder);
bool decoder_emit_limit(struct rule_decoder *decoder, struct limit_settings settings);

static inline bool decoder_is_at_last(const struct rule_decoder *decoder)
{
	return nft_next(decoder->list, decoder->current) == NULL;
}

/* xt.c */
void decode_xt(struct rule_decoder *decoder, const struct nft_attributes *attributes,
               bool is_target);
