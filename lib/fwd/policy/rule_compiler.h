/* Turns one rule's expressions into steps. compile_load.c has those that fill a register. */
#pragma once

#include "fwd/policy/operand.h"

/* What compiling an expression leaves to do. */
enum rule_progress {
	RULE_GOES_ON,
	RULE_ENDS,        /* no packet gets any further */
	RULE_UNSUPPORTED, /* those that get here are to be punted, because of `why` */
};

struct rule_compiler {
	struct program *program;
	const struct ruleset *ruleset;
	const struct chain *chain;
	enum ip_family family;
	bool is_out_of_memory;

	/* The rest starts anew for each rule. */
	struct operand registers[REGISTERS];
	unsigned results;         /* how many of the fields for maps' values are taken */
	unsigned transport_bytes; /* that a test so far has made sure of */
	uint32_t assumed;         /* a bit for each trait that is sure likewise */
	bool may_have_misread;    /* a later fragment may have matched by its data */
	char why[96];
};

/* Appends the rule's steps to the program. Returns NULL, or why some of its packets are punted. */
const char *compile_rule(struct rule_compiler *compiler, const struct rule *rule);

enum rule_progress compile_load(struct rule_compiler *compiler,
                                const struct expression *expression);

/* For the two files. */

enum rule_progress rule_unsupported(struct rule_compiler *compiler, const char *format, ...)
	__attribute__((format(printf, 2, 3)));
enum rule_progress rule_too_intricate(struct rule_compiler *compiler);
void rule_add_step(struct rule_compiler *compiler, struct step step);

/* What becomes of a packet that fails a test. */
enum failure {
	FAILURE_SKIPS, /* the rest of the rule */
	FAILURE_PUNTS,
};

void rule_test_trait(struct rule_compiler *compiler, enum trait trait, enum failure failure);
enum rule_progress rule_test_range(struct rule_compiler *compiler, struct operand operand,
                                   uint32_t low, uint32_t high, enum failure failure);

static inline unsigned words_for(unsigned bytes)
{
	return (bytes + 3) / 4;
}

/* The bits of word `word` that the first `bytes` bytes of some registers take. */
static inline uint32_t word_mask(unsigned bytes, unsigned word)
{
	return bytes >= 4 * word + 4 ? UINT32_MAX : ~(UINT32_MAX >> 8 * (bytes % 4));
}

static inline uint32_t word_of(const uint8_t *data, unsigned bytes, unsigned word)
{
	return __builtin_bswap32(((const loose_uint32_t *)data)[word]) & word_mask(bytes, word);
}
