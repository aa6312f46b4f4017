/* Why transit must go through Linux, in words for the operator. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <string.h>

/* The kinds of cause that the `bypass` key can tell fwd to ignore. */
enum bypass_kind {
	BYPASS_RULES,
	BYPASS_IPSEC,
	BYPASS_FIREWALL,
	BYPASS_TC,
	BYPASS_MODULES,
	BYPASS_KINDS
};

/* It reads on from "because". All zero is no cause. */
struct cause {
	char text[160];
};

/* Does nothing if there is a cause already: the first one found is the one shown. */
void cause_set(struct cause *cause, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* The same for a cause that is found elsewhere, and may be NULL. */
void cause_inherit(struct cause *cause, const char *text);

/* NULL if there is none. */
static inline const char *cause_text(const struct cause *cause)
{
	return cause->text[0] != '\0' ? cause->text : NULL;
}

static inline bool cause_equal(const struct cause *a, const struct cause *b)
{
	return strcmp(a->text, b->text) == 0;
}
