#include "provision/words.h"

#include <ctype.h>
#include <errno.h>
#include <string.h>

static bool is_separator(char c)
{
	return c == ' ' || c == '\n' || c == '\\';
}

/* Moves to the start of the next word, and returns its length. */
static size_t find_word(struct words *words)
{
	size_t length = 0;

	for (; is_separator(*words->rest); words->rest++)
		words->newlines_cut += *words->rest == '\n';
	while (words->rest[length] != '\0' && !is_separator(words->rest[length]))
		length++;
	return length;
}

char *words_next(struct words *words)
{
	size_t length = find_word(words);
	char *word = words->rest;

	if (length == 0)
		return NULL;
	words->line += words->newlines_cut;
	words->newlines_cut = word[length] == '\n';
	words->rest += length + (word[length] != '\0');
	word[length] = '\0';
	return word;
}

bool words_accept_short(struct words *words, const char *word, size_t shortest)
{
	size_t length = find_word(words);

	if (length < shortest || strncasecmp(words->rest, word, length) != 0)
		return false;
	words_next(words);
	return true;
}

bool words_accept(struct words *words, const char *word)
{
	return words_accept_short(words, word, strlen(word));
}

int words_value(struct words *words, const char *keyword, const char **value, struct error *error)
{
	*value = words_next(words);
	return *value == NULL ? error_set(error, EINVAL, "`%s` needs a value", keyword) : 0;
}

int words_number(struct words *words, const char *keyword, struct number_range range,
                 uint32_t *number, struct error *error)
{
	const char *text;
	int result = words_value(words, keyword, &text, error);

	if (result != 0)
		return result;
	if (text[0] == '0' && isdigit(text[1]))
		return error_set(error, EINVAL,
		                 "`ip` would read %s %.64s as octal\n  remove the leading zero",
		                 keyword, text);
	return value_number(keyword, text, range, number, error);
}

int words_interface(struct words *words, const char *keyword, char name[IFNAMSIZ],
                    struct error *error)
{
	const char *text;
	int result = words_value(words, keyword, &text, error);

	return result != 0 ? result : value_interface(text, name, error);
}
