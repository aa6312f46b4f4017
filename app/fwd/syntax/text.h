/*
 * The characters of config and route files. Word processors and web pages leave other spaces and
 * quotes in pasted text, and invisible characters. Those count as syntax around a name or a path,
 * and are part of it inside.
 */
#pragma once

#include <stdbool.h>

#include "fwd/base/error.h"

bool text_is_utf8(const char *text);

/* Replaces `error` with the refusal of a line that is not UTF-8. Returns -EILSEQ. */
int text_refuse_encoding(struct error *error);

/*
 * Moves past one character, and returns its part in the syntax: ' ' for any space, '"' or '\'' for
 * any such quote, 0 if it is invisible, and otherwise its next byte. `*text` is not at its end.
 */
char text_take(const char **text);

/* Returns where the first character that is neither a space nor invisible begins. */
char *text_skip_blanks(const char *text);

/* These three cut `text` in place. The first takes spaces and invisible characters off both ends.
 */
char *text_trim(char *text);
char *text_unquote(char *text);

/* Ends a value at its first '#' or ';' that is not inside opening quotes. */
void text_cut_comment(char *text);
