#include "fwd/policy/operand.h"

#include <string.h>

struct operand operand_of_constant(uint32_t value)
{
	return (struct operand){.is_known = true, .derivation.flips = value};
}

struct operand operand_of_field(uint8_t field)
{
	return (struct operand){true, field, {.mask = UINT32_MAX}};
}

/* Rotates what comes before the reversal. */
static struct derivation rotated(struct derivation derivation, unsigned bits)
{
	derivation.rotation = (derivation.rotation + bits) % 32;
	derivation.mask = rotate_left(derivation.mask, bits);
	derivation.flips = rotate_left(derivation.flips, bits);
	return derivation;
}

/*
 * Says the same with the reversal or without it, where that can be done: to reverse a word with
 * only one byte in use is to rotate it.
 */
static struct derivation with_reversal(struct derivation derivation, bool is_reversed)
{
	uint32_t used = derivation.mask | derivation.flips;
	unsigned byte = used != 0 ? __builtin_ctz(used) / 8 : 0;

	if (derivation.is_reversed == is_reversed)
		return derivation;
	if (derivation_is_constant(derivation))
		derivation.flips = __builtin_bswap32(derivation.flips);
	else if (used >> 8 * byte <= UINT8_MAX)
		derivation = rotated(derivation, (7 - 2 * byte) * 8);
	else
		return derivation;
	derivation.is_reversed = is_reversed;
	return derivation;
}

/* Equal registers should be equal operands, so that they share a field. */
static struct operand simplified(struct operand operand)
{
	operand.derivation = with_reversal(operand.derivation, false);
	if (operand_is_constant(operand))
		operand.field = operand.derivation.rotation = 0;
	return operand;
}

struct operand operand_of_number(uint8_t field, unsigned shift, unsigned bits)
{
	return simplified((struct operand){true,
	                                   field,
	                                   {.mask = UINT32_MAX >> (32 - bits),
	                                    .rotation = (32 - shift) % 32,
	                                    .is_reversed = true}});
}

struct operand operand_bitwise(struct operand operand, uint32_t mask, uint32_t flips)
{
	struct derivation *derivation = &operand.derivation;

	if (derivation->is_reversed) {
		mask = __builtin_bswap32(mask);
		flips = __builtin_bswap32(flips);
	}
	derivation->mask &= mask;
	derivation->flips = (derivation->flips & mask) ^ flips;
	return simplified(operand);
}

struct operand operand_rotate(struct operand operand, unsigned bytes)
{
	operand.derivation = rotated(operand.derivation,
	                             8 * (operand.derivation.is_reversed ? 4 - bytes : bytes));
	return simplified(operand);
}

struct operand operand_reverse(struct operand operand)
{
	operand.derivation.is_reversed = !operand.derivation.is_reversed;
	return simplified(operand);
}

int program_field(struct program *program, struct field field)
{
	for (unsigned at = FIXED_FIELDS; at < program->field_count; at++) {
		if (memcmp(&program->fields[at], &field, sizeof(field)) == 0)
			return (int)at;
	}
	if (program->field_count == FIELDS_MAX)
		return -1;
	program->fields[program->field_count] = field;
	return (int)program->field_count++;
}

enum subject operands_subject(const struct program *program, const struct operand *operands,
                              unsigned count)
{
	unsigned subjects = 0;

	for (unsigned i = 0; i < count; i++) {
		if (!operand_is_constant(operands[i]))
			subjects |= 1u << program->fields[operands[i].field].subject;
	}
	return __builtin_popcount(subjects) == 1 ? __builtin_ctz(subjects) : SUBJECT_PACKET;
}

int operand_field(struct program *program, struct operand operand, enum subject subject)
{
	const struct derivation unchanged = {.mask = UINT32_MAX};
	enum subject own =
		operand_is_constant(operand) ? subject : program->fields[operand.field].subject;
	int field = operand.field;

	if (!operand.is_known)
		return -1;
	if (memcmp(&operand.derivation, &unchanged, sizeof(unchanged)) != 0)
		field = program_field(program, (struct field){FIELD_DERIVED, own, operand.field,
		                                              .derivation = operand.derivation});
	if (field >= 0 && own != subject)
		field = program_field(program,
		                      (struct field){.kind = FIELD_SPREAD, .parent = field});
	return field;
}

static struct operand operand_of_new(int field)
{
	return field >= 0 ? operand_of_field(field) : (struct operand){0};
}

struct operand operand_shift(struct program *program, struct operand operand, int bits)
{
	uint32_t kept = bits >= 0 ? UINT32_MAX << bits : UINT32_MAX >> -bits;
	struct derivation *derivation = &operand.derivation;

	*derivation = with_reversal(*derivation, true);
	if (!derivation->is_reversed) {
		operand = operand_of_new(operand_field(program, operand_reverse(operand),
		                                       operands_subject(program, &operand, 1)));
		derivation->is_reversed = true;
	}
	*derivation = rotated(*derivation, 32 + bits);
	derivation->mask &= kept;
	derivation->flips &= kept;
	return simplified(operand);
}

struct operand operand_xor(struct program *program, struct operand one, struct operand other)
{
	int first = operand_field(program, one, SUBJECT_PACKET),
	    second = operand_field(program, other, SUBJECT_PACKET);

	if (first < 0 || second < 0)
		return (struct operand){0};
	return operand_of_new(program_field(
		program, (struct field){.kind = FIELD_XOR, .parent = first, .other = second}));
}

/* Undoes the derivation on the value, so that the field itself can be compared. */
static enum range_outcome test_equality(struct derivation derivation, uint32_t value,
                                        struct word_range *range)
{
	unsigned back = 32 - derivation.rotation;

	value = (derivation.is_reversed ? __builtin_bswap32(value) : value) ^ derivation.flips;
	*range = (struct word_range){rotate_left(derivation.mask, back), rotate_left(value, back),
	                             0};
	return (value & ~derivation.mask) == 0 ? RANGE_DEPENDS : RANGE_NEVER;
}

/* The same for bounds, which is right only if the derivation just masks and shifts. */
static enum range_outcome test_order(struct derivation derivation, uint64_t low, uint64_t high,
                                     struct word_range *range)
{
	unsigned left = derivation.rotation;
	uint32_t mask = rotate_left(derivation.mask, 32 - left);

	if (derivation.is_reversed || derivation.flips != 0)
		return RANGE_FAILED;
	if (mask << left == derivation.mask) {
		low = (low + (UINT64_C(1) << left) - 1) >> left;
		high >>= left;
	} else if (mask >> (32 - left) == derivation.mask) {
		low <<= 32 - left;
		high <<= 32 - left;
	} else {
		return RANGE_FAILED;
	}
	high = RTE_MIN(high, (uint64_t)mask);
	*range = (struct word_range){mask, low, high - low};
	return low > high ? RANGE_NEVER : low == 0 && high == mask ? RANGE_ALWAYS : RANGE_DEPENDS;
}

enum range_outcome operand_range(struct program *program, struct operand operand, uint32_t low,
                                 uint32_t high, struct step *step)
{
	enum subject subject = operands_subject(program, &operand, 1);
	enum range_outcome outcome;
	int field;

	if (!operand.is_known)
		return RANGE_FAILED;
	if (low > high)
		return RANGE_NEVER;
	if (operand_is_constant(operand))
		return operand_value(operand) - low <= high - low ? RANGE_ALWAYS : RANGE_NEVER;
	*step = (struct step){.kind = STEP_RANGE, .field = operand.field, .subject = subject};
	outcome = low == high ? test_equality(operand.derivation, low, &step->range)
	                      : test_order(operand.derivation, low, high, &step->range);
	if (outcome != RANGE_FAILED)
		return outcome;
	field = operand_field(program, operand, subject);
	step->field = field;
	step->range = (struct word_range){UINT32_MAX, low, high - low};
	return field >= 0 ? RANGE_DEPENDS : RANGE_FAILED;
}
