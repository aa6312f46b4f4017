/* Takes a statement in the language of `ip` apart, word by word and in place. */
#pragma once

#include <stdbool.h>

#include "syntax/value.h"

struct words {
	char *rest;    /* separated by spaces, newlines and the backslashes of `ip -oneline` */
	unsigned line; /* of the last word taken */
	unsigned newlines_cut;
};

/* NULL at the end. */
char *words_next(struct words *words);

/* Takes the next word only if it is `word`, or its start and at least `shortest` long. */
bool words_accept_short(struct words *words, const char *word, size_t shortest);
bool words_accept(struct words *words, const char *word);

/* These take the value that must follow `keyword`. */
int words_value(struct words *words, const char *keyword, const char **value, struct error *error);
int words_number(struct words *words, const char *keyword, struct number_range range,
                 uint32_t *number, struct error *error);
int words_interface(struct words *words, const char *keyword, char name[IFNAMSIZ],
                    struct error *error);
