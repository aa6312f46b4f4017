/* The expressions that compute, test and act, and the way through a rule. */
#include <linux/netfilter/nf_conntrack_common.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "fwd/packet/headers.h"
#include "fwd/policy/rule_compiler.h"

enum {
	FRAGMENT_UNIT = 8,
};

/* The bits of an IP header's first word that say nothing of its form: DSCP, ECN, the flow label. */
static const uint32_t traffic_bits[IP_FAMILIES] = {0x00ff0000, 0x0fffffff};

enum rule_progress rule_unsupported(struct rule_compiler *compiler, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(compiler->why, sizeof(compiler->why), format, arguments);
	va_end(arguments);
	return RULE_UNSUPPORTED;
}

enum rule_progress rule_too_intricate(struct rule_compiler *compiler)
{
	return compiler->program->field_count == FIELDS_MAX
	               ? rule_unsupported(compiler, "the ruleset reads over %d different fields",
	                                  FIELDS_MAX)
	               : rule_unsupported(compiler, "it uses its registers in an unusual way");
}

static void push_step(struct rule_compiler *compiler, struct step step)
{
	compiler->is_out_of_memory |= !array_push(&compiler->program->steps, step);
}

/* A later fragment that has matched by its data is Linux's, as kernels differ on that. */
void rule_add_step(struct rule_compiler *compiler, struct step step)
{
	if (step.kind > LAST_TEST && compiler->may_have_misread &&
	    !(compiler->assumed & 1 << TRAIT_HAS_TRANSPORT)) {
		push_step(compiler, (struct step){.kind = STEP_TRAIT,
		                                  .punts_failures = true,
		                                  .index = TRAIT_HAS_TRANSPORT});
		compiler->assumed |= 1 << TRAIT_HAS_TRANSPORT;
	}
	push_step(compiler, step);
}

void rule_test_trait(struct rule_compiler *compiler, enum trait trait, enum failure failure)
{
	if (!(compiler->assumed & 1 << trait))
		rule_add_step(compiler, (struct step){.kind = STEP_TRAIT,
		                                      .punts_failures = failure == FAILURE_PUNTS,
		                                      .index = trait});
	compiler->assumed |= 1 << trait;
}

static enum rule_progress add_test(struct rule_compiler *compiler, enum range_outcome outcome,
                                   struct step step)
{
	if (outcome == RANGE_FAILED)
		return rule_too_intricate(compiler);
	if (outcome != RANGE_DEPENDS)
		return (outcome == RANGE_ALWAYS) != step.is_inverted ? RULE_GOES_ON : RULE_ENDS;
	rule_add_step(compiler, step);
	return RULE_GOES_ON;
}

enum rule_progress rule_test_range(struct rule_compiler *compiler, struct operand operand,
                                   uint32_t low, uint32_t high, enum failure failure)
{
	struct step step = {0};
	enum range_outcome outcome = operand_range(compiler->program, operand, low, high, &step);

	step.punts_failures = failure == FAILURE_PUNTS;
	if (step.punts_failures && outcome == RANGE_NEVER)
		outcome = RANGE_FAILED;
	return add_test(compiler, outcome, step);
}

/* Finds a field for each operand, all of one subject. Returns false if there are too many. */
static bool find_fields(struct rule_compiler *compiler, const struct operand *operands,
                        unsigned count, enum subject subject, uint8_t *fields)
{
	for (unsigned i = 0; i < count; i++) {
		int field = operand_field(compiler->program, operands[i], subject);

		if (field < 0)
			return false;
		fields[i] = field;
	}
	return true;
}

/* The first `bytes` bytes from register `from`, or false if they do not fit the registers. */
static bool read_registers(const struct rule_compiler *compiler, unsigned from, unsigned bytes,
                           struct operand *operands)
{
	if (bytes == 0 || from + words_for(bytes) > REGISTERS)
		return false;
	for (unsigned word = 0; 4 * word < bytes; word++)
		operands[word] = operand_bitwise(compiler->registers[from + word],
		                                 word_mask(bytes, word), 0);
	return true;
}

static enum rule_progress compile_range(struct rule_compiler *compiler,
                                        const struct expression *expression)
{
	struct program *program = compiler->program;
	struct wide_range range = {.count = words_for(expression->length)};
	struct step step = {STEP_WIDE_RANGE, .index = program->wide_ranges.count};
	enum rule_progress progress = RULE_GOES_ON;
	struct operand operands[DATA_BYTES / 4];
	enum range_outcome outcome;

	if (expression->length > DATA_BYTES ||
	    !read_registers(compiler, expression->from, expression->length, operands))
		return rule_too_intricate(compiler);
	for (unsigned word = 0; word < range.count; word++) {
		range.low[word] = word_of(expression->range.low, expression->length, word);
		range.high[word] = word_of(expression->range.high, expression->length, word);
	}
	step.subject = operands_subject(program, operands, range.count);
	/* An address that must be equal is tested a word at a time, which a classifier can do. */
	if (step.subject == SUBJECT_PACKET && !expression->is_inverted &&
	    memcmp(range.low, range.high, sizeof(range.low)) == 0) {
		for (unsigned word = 0; word < range.count && progress == RULE_GOES_ON; word++)
			progress = rule_test_range(compiler, operands[word], range.low[word],
			                           range.low[word], FAILURE_SKIPS);
		return progress;
	}
	if (range.count == 1) {
		outcome = operand_range(program, operands[0], range.low[0], range.high[0], &step);
	} else {
		outcome = find_fields(compiler, operands, range.count, step.subject, range.fields)
		                  ? RANGE_DEPENDS
		                  : RANGE_FAILED;
		compiler->is_out_of_memory |= !array_push(&program->wide_ranges, range);
	}
	step.is_inverted = expression->is_inverted;
	return add_test(compiler, outcome, step);
}

static enum rule_progress compile_any_range(struct rule_compiler *compiler,
                                            const struct expression *expression)
{
	struct any_range any = {.field_count = 1 + expression->any.has_second};
	const unsigned length = expression->length, shift = 32 - 8 * length;
	struct operand operands[2] = {0};

	if (length > 4 || expression->any.count > ANY_RANGES_MAX ||
	    !read_registers(compiler, expression->from, length, &operands[0]) ||
	    !read_registers(compiler, expression->from + any.field_count - 1, length,
	                    &operands[1]) ||
	    !find_fields(compiler, operands, any.field_count, SUBJECT_PACKET, any.fields))
		return rule_too_intricate(compiler);
	for (unsigned at = 0; at < expression->any.count; at++) {
		uint32_t low = expression->any.lows[at], high = expression->any.highs[at];

		if (low <= high)
			any.ranges[any.count++] = (struct word_range){UINT32_MAX, low << shift,
			                                              (high - low) << shift};
	}
	rule_add_step(compiler,
	              (struct step){STEP_ANY_RANGE, .is_inverted = expression->is_inverted,
	                            .index = compiler->program->any_ranges.count});
	compiler->is_out_of_memory |= !array_push(&compiler->program->any_ranges, any);
	return RULE_GOES_ON;
}

static enum rule_progress compile_lookup(struct rule_compiler *compiler,
                                         const struct expression *expression)
{
	struct program *program = compiler->program;
	const struct ruleset_set *set = &compiler->ruleset->sets.items[expression->lookup.set];
	const bool has_result = expression->lookup.has_result && !set->has_statements;
	const bool gives_verdict = has_result && set->gives_verdicts;
	const unsigned values = has_result && !gives_verdict ? set->shape.value_words : 0;
	struct set_step lookup = {expression->lookup.set, set->shape.key_words,
	                          .results = values > 0 ? FIELD_RESULTS + compiler->results : 0,
	                          .has_timeouts = set->shape.has_timeouts};
	struct step step = {gives_verdict ? STEP_VERDICT_MAP : STEP_LOOKUP,
	                    .is_inverted = expression->is_inverted,
	                    .index = program->set_steps.count};
	struct operand keys[REGISTERS];

	if (set->unsupported != NULL)
		return rule_unsupported(compiler, "it uses a set, and %s", set->unsupported);
	if (!read_registers(compiler, expression->from, 4 * lookup.key_words, keys))
		return rule_too_intricate(compiler);
	if (values == 0)
		step.subject = operands_subject(program, keys, lookup.key_words);
	if (!find_fields(compiler, keys, lookup.key_words, step.subject, lookup.keys) ||
	    lookup.results + values > FIXED_FIELDS || expression->to + values > REGISTERS ||
	    (expression->lookup.has_result && expression->is_inverted))
		return rule_too_intricate(compiler);
	rule_add_step(compiler, step);
	compiler->is_out_of_memory |= !array_push(&program->set_steps, lookup);
	for (unsigned word = 0; word < values; word++)
		compiler->registers[expression->to + word] =
			operand_of_field(lookup.results + word);
	compiler->results += values;
	/* Only a packet that finds an element runs its statements, and with `!=` none does. */
	if (set->has_statements && !expression->is_inverted)
		return rule_unsupported(
			compiler, "it uses a set whose elements have counters or other state");
	return RULE_GOES_ON;
}

static struct operand compute_word(struct rule_compiler *compiler,
                                   const struct expression *expression, unsigned word)
{
	const struct operand operand = compiler->registers[expression->from + word];
	const unsigned length = expression->length;
	const int shift = (int)expression->bitwise.shift;

	if (expression->kind == EXPRESSION_BYTEORDER && expression->unit == 4 && length % 4 == 0)
		return operand_reverse(operand);
	if (expression->kind == EXPRESSION_BYTEORDER && expression->unit == 2 && length % 2 == 0)
		return operand_bitwise(operand_rotate(operand_reverse(operand), 2),
		                       word_mask(length, word), 0);
	if (expression->kind == EXPRESSION_BYTEORDER)
		return (struct operand){0};
	if (expression->bitwise.op == NFT_BITWISE_BOOL)
		return operand_bitwise(operand, word_of(expression->bitwise.mask, length, word),
		                       word_of(expression->bitwise.xor, length, word));
	if (length > 4 || expression->bitwise.shift >= 32)
		return (struct operand){0};
	return operand_shift(compiler->program, operand,
	                     expression->bitwise.op == NFT_BITWISE_LSHIFT ? shift : -shift);
}

/* A result that is not known stops only what goes on to read it. */
static enum rule_progress compile_computation(struct rule_compiler *compiler,
                                              const struct expression *expression)
{
	const unsigned words = words_for(expression->length);

	if (expression->length > DATA_BYTES ||
	    RTE_MAX(expression->from, expression->to) + words > REGISTERS ||
	    (expression->kind == EXPRESSION_BITWISE && expression->bitwise.op > NFT_BITWISE_RSHIFT))
		return rule_too_intricate(compiler);
	for (unsigned word = 0; word < words; word++)
		compiler->registers[expression->to + word] =
			compute_word(compiler, expression, word);
	return RULE_GOES_ON;
}

/*
 * Whether the value is a constant, or the field with some bits set, cleared or flipped. To store
 * such a value takes no field, which would soon run out with a mark for each customer.
 */
static bool only_sets_bits(struct operand value, unsigned field)
{
	return value.is_known && (operand_is_constant(value) ||
	                          (value.field == field && value.derivation.rotation == 0 &&
	                           !value.derivation.is_reversed));
}

/* The bits in which the value differs from the field. */
static struct operand changes_to(struct program *program, unsigned field, struct operand value)
{
	return only_sets_bits(value, field)
	               ? operand_bitwise(operand_of_field(field), ~value.derivation.mask,
	                                 value.derivation.flips)
	               : operand_xor(program, value, operand_of_field(field));
}

/* Registers that were loaded before would show the new value, so they are no longer known. */
static enum rule_progress store_field(struct rule_compiler *compiler, struct operand value,
                                      unsigned fixed_field)
{
	struct step step = {STEP_SET_BITS, fixed_field,
	                    .range = {value.derivation.mask, value.derivation.flips, 0}};

	if (!only_sets_bits(value, fixed_field)) {
		int field = operand_field(compiler->program, value, SUBJECT_PACKET);

		if (field < 0)
			return rule_too_intricate(compiler);
		step = (struct step){STEP_STORE, field, .index = fixed_field};
	}
	rule_add_step(compiler, step);
	memset(compiler->registers, 0, sizeof(compiler->registers));
	return RULE_GOES_ON;
}

/*
 * Only a write of the header's first two bytes, since new kernels refuse most others and end the
 * rule. It must leave the header's form as it is; Linux gets other packets.
 */
static enum rule_progress compile_payload_set(struct rule_compiler *compiler,
                                              const struct expression *expression)
{
	const unsigned length = expression->length;
	const uint32_t kept = UINT16_MAX;
	const struct operand old = operand_of_field(FIELD_NETWORK);
	const bool mends_checksum = expression->payload.csum_type == NFT_PAYLOAD_CSUM_INET &&
	                            expression->payload.csum_offset == IPV4_CHECKSUM - FRAME_IP;
	struct operand value = {0}, changes;

	if (expression->payload.base != NFT_PAYLOAD_NETWORK_HEADER ||
	    expression->payload.offset != 0 || length != 2 || expression->payload.csum_flags != 0 ||
	    (compiler->family == IPV4 ? !mends_checksum
	                              : expression->payload.csum_type != NFT_PAYLOAD_CSUM_NONE))
		return rule_unsupported(compiler, "it changes a header field other than DSCP");
	if (!read_registers(compiler, expression->from, length, &value))
		return rule_too_intricate(compiler);
	value = only_sets_bits(value, FIELD_NETWORK)
	                ? operand_bitwise(old, kept | value.derivation.mask, value.derivation.flips)
	                : operand_xor(compiler->program, value, operand_bitwise(old, kept, 0));
	changes = operand_bitwise(changes_to(compiler->program, FIELD_NETWORK, value),
	                          ~traffic_bits[compiler->family], 0);
	return rule_test_range(compiler, changes, 0, 0, FAILURE_PUNTS)
	               ?: store_field(compiler, value, FIELD_NETWORK);
}

/* Only Linux can change an entry. Most packets would just set the mark that it has. */
static enum rule_progress compile_ct_set(struct rule_compiler *compiler, struct operand value)
{
	rule_test_trait(compiler, TRAIT_CT_KNOWN, FAILURE_PUNTS);
	rule_test_trait(compiler, TRAIT_CT_ENTRY, FAILURE_PUNTS);
	return rule_test_range(compiler, changes_to(compiler->program, FIELD_CT_MARK, value), 0, 0,
	                       FAILURE_PUNTS);
}

/*
 * Whether an expression of a rule sets conntrack's events, and not to a constant with DESTROY.
 * Without that event, fwd would go on translating by an entry that has been deleted.
 */
static bool hides_deletions(const struct rule *rule, size_t at)
{
	const struct expression *set = &rule->expressions.items[at], *load = at > 0 ? set - 1 : set;

	return set->kind == EXPRESSION_CT_SET && set->key == NFT_CT_EVENTMASK &&
	       !(load->kind == EXPRESSION_IMMEDIATE && load->to == set->from &&
	         *(const loose_uint32_t *)load->data & 1 << IPCT_DESTROY);
}

static enum rule_progress compile_set(struct rule_compiler *compiler,
                                      const struct expression *expression)
{
	const bool is_meta = expression->kind == EXPRESSION_META_SET;
	struct operand value;

	if (expression->key != (is_meta ? NFT_META_MARK : (uint32_t)NFT_CT_MARK))
		return rule_unsupported(compiler, "it sets %s key %u", is_meta ? "meta" : "ct",
		                        expression->key);
	if (!read_registers(compiler, expression->from, 4, &value))
		return rule_too_intricate(compiler);
	compiler->program->reads_ct_mark |= !is_meta;
	return is_meta ? store_field(compiler, operand_reverse(value), FIELD_MARK)
	               : compile_ct_set(compiler, operand_reverse(value));
}

static enum rule_progress compile_verdict(struct rule_compiler *compiler, uint32_t verdict)
{
	enum rule_action action = rule_verdict_action(verdict);
	long chain = 0;

	if (action == ACTION_JUMP || action == ACTION_GOTO)
		chain = program_find_chain(compiler->program, rule_verdict_chain(verdict));
	if (action == ACTION_PUNT || action > ACTION_GOTO || chain < 0)
		return rule_unsupported(compiler, "it has a verdict that only Linux can carry out");
	/* Linux goes on with the rule's next expression after `continue`. */
	if (action == ACTION_CONTINUE)
		return RULE_GOES_ON;
	rule_add_step(compiler, (struct step){STEP_VERDICT, .index = rule_verdict(action, chain)});
	return RULE_ENDS;
}

static enum rule_progress compile_expression(struct rule_compiler *compiler,
                                             const struct expression *expression)
{
	switch (expression->kind) {
	case EXPRESSION_IMMEDIATE ... EXPRESSION_FIB:
		return compile_load(compiler, expression);
	case EXPRESSION_BITWISE:
	case EXPRESSION_BYTEORDER:
		return compile_computation(compiler, expression);
	case EXPRESSION_RANGE:
		return compile_range(compiler, expression);
	case EXPRESSION_ANY_RANGE:
		return compile_any_range(compiler, expression);
	case EXPRESSION_LOOKUP:
		return compile_lookup(compiler, expression);
	case EXPRESSION_TRANSPORT_HEADER:
		/* iptables' tcp match drops a later fragment that could overwrite the flags. */
		rule_test_trait(compiler, TRAIT_HAS_TRANSPORT,
		                expression->length > FRAGMENT_UNIT ? FAILURE_PUNTS : FAILURE_SKIPS);
		rule_add_step(compiler, (struct step){STEP_TRANSPORT_BYTES, .punts_failures = true,
		                                      .index = expression->length});
		compiler->transport_bytes =
			RTE_MAX(compiler->transport_bytes, (unsigned)expression->length);
		return RULE_GOES_ON;
	case EXPRESSION_LIMIT:
		rule_add_step(compiler, (struct step){STEP_LIMIT, .limit = expression->limit});
		return RULE_GOES_ON;
	case EXPRESSION_COUNTER:
		rule_add_step(compiler, (struct step){STEP_COUNT, .index = expression->slot});
		return RULE_GOES_ON;
	case EXPRESSION_NOTRACK:
		rule_add_step(compiler, (struct step){.kind = STEP_NOTRACK});
		return RULE_GOES_ON;
	case EXPRESSION_META_SET:
	case EXPRESSION_CT_SET:
		return compile_set(compiler, expression);
	case EXPRESSION_PAYLOAD_SET:
		return compile_payload_set(compiler, expression);
	case EXPRESSION_VERDICT:
		return compile_verdict(compiler, expression->verdict);
	default:
		return rule_unsupported(compiler, "it uses %.*s",
		                        (int)sizeof(expression->unsupported.name),
		                        expression->unsupported.name);
	}
}

const char *compile_rule(struct rule_compiler *compiler, const struct rule *rule)
{
	struct program *program = compiler->program;
	const size_t first_step = program->steps.count;
	enum rule_progress progress = RULE_GOES_ON;

	*compiler = (struct rule_compiler){program, compiler->ruleset, compiler->chain,
	                                   compiler->family,
	                                   .is_out_of_memory = compiler->is_out_of_memory};
	for (size_t at = 0; at < rule->expressions.count && progress == RULE_GOES_ON; at++)
		progress = compile_expression(compiler, &rule->expressions.items[at]);
	/* Linux runs the whole rule, also where the compiler has stopped early. */
	for (size_t at = 0; progress == RULE_UNSUPPORTED && at < rule->expressions.count; at++) {
		const struct expression *expression = &rule->expressions.items[at];

		program->needs.sets_timeouts |= expression->kind == EXPRESSION_UNSUPPORTED &&
		                                expression->unsupported.sets_timeouts;
		if (!hides_deletions(rule, at))
			continue;
		program->needs.hides_deletions = true;
		rule_unsupported(
			compiler,
			"it leaves `destroy` out of conntrack's events, so all tracked transit is slow");
	}
	if (progress == RULE_UNSUPPORTED) {
		push_step(compiler, (struct step){STEP_VERDICT, .index = ACTION_PUNT});
		return compiler->why;
	}
	/* Tests that nothing follows can go, but for those that punt. */
	while (program->steps.count > first_step) {
		const struct step *last = &program->steps.items[program->steps.count - 1];

		if (last->kind > LAST_TEST || last->punts_failures)
			break;
		program->steps.count--;
	}
	return NULL;
}
