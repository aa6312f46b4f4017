/*
 * What the compiler knows of one of nftables' registers: the field that it was loaded from, and
 * what has been done to it since. A register's bytes are taken as a big-endian number.
 */
#pragma once

#include "fwd/policy/program.h"

struct operand {
	bool is_known; /* the rule has loaded it, and fwd could follow */
	uint8_t field;
	struct derivation derivation;
};

static inline uint32_t rotate_left(uint32_t word, unsigned bits)
{
	return word << bits % 32 | word >> (32 - bits % 32) % 32;
}

struct operand operand_of_constant(uint32_t value);
struct operand operand_of_field(uint8_t field);

/* `bits` bits of a field, from bit `shift` up, as Linux stores a number: lowest byte first. */
struct operand operand_of_number(uint8_t field, unsigned shift, unsigned bits);

static inline bool operand_is_constant(struct operand operand)
{
	return derivation_is_constant(operand.derivation);
}

/* A constant's value. */
static inline uint32_t operand_value(struct operand operand)
{
	return operand.derivation.flips;
}

/* These give the register after an AND and a XOR, a rotation by whole bytes, or their reversal. */
struct operand operand_bitwise(struct operand operand, uint32_t mask, uint32_t flips);
struct operand operand_rotate(struct operand operand, unsigned bytes);
struct operand operand_reverse(struct operand operand);

/*
 * The rest may add fields to the program. When it has too many, they return an operand that is
 * not known, or -1.
 */

/* Shifts the number that is stored lowest byte first: to the left, or by negative `bits` right. */
struct operand operand_shift(struct program *program, struct operand operand, int bits);
struct operand operand_xor(struct program *program, struct operand one, struct operand other);

/* The program's field that is like this one. */
int program_field(struct program *program, struct field field);

/* The subject that some operands share, or else SUBJECT_PACKET. */
enum subject operands_subject(const struct program *program, const struct operand *operands,
                              unsigned count);

/* A field that holds the register. `subject` is the operand's own, or SUBJECT_PACKET. */
int operand_field(struct program *program, struct operand operand, enum subject subject);

enum range_outcome {
	RANGE_FAILED, /* too many fields */
	RANGE_NEVER,
	RANGE_ALWAYS,
	RANGE_DEPENDS,
};

/* Makes the step that tests whether the register is from `low` to `high`, if that depends. */
enum range_outcome operand_range(struct program *program, struct operand operand, uint32_t low,
                                 uint32_t high, struct step *step);
