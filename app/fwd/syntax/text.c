#include "syntax/text.h"

#include <errno.h>
#include <jansson.h>
#include <string.h>

static const struct lookalike {
	const char *utf8;
	char plain; /* 0: invisible */
} lookalikes[] = {
	{"\u00a0", ' '},  {"\u2002", ' '}, {"\u2003", ' '}, {"\u2007", ' '}, {"\u2009", ' '},
	{"\u202f", ' '},  {"\u3000", ' '}, {"\u201c", '"'}, {"\u201d", '"'}, {"\u2018", '\''},
	{"\u2019", '\''}, {"\u200b", 0},   {"\u200e", 0},   {"\u2060", 0},   {"\ufeff", 0},
};

bool text_is_utf8(const char *text)
{
	json_t *decoded = json_string(text);

	json_decref(decoded);
	return decoded != NULL;
}

int text_refuse_encoding(struct error *error)
{
	return error_set(error, EILSEQ,
	                 "the line is not UTF-8 text\n"
	                 "  save the file as plain UTF-8, or convert it with iconv");
}

char text_take(const char **text)
{
	unsigned char byte = **text;

	for (size_t i = 0; byte >= 0x80 && i < sizeof(lookalikes) / sizeof(*lookalikes); i++) {
		size_t size = strlen(lookalikes[i].utf8);

		if (strncmp(*text, lookalikes[i].utf8, size) == 0) {
			*text += size;
			return lookalikes[i].plain;
		}
	}
	(*text)++;
	return byte == '\t' || byte == '\f' || byte == '\v' ? ' ' : byte;
}

static bool is_blank(char plain)
{
	return plain == ' ' || plain == 0;
}

char *text_skip_blanks(const char *text)
{
	for (const char *next = text; *text != '\0' && is_blank(text_take(&next));)
		text = next;
	return (char *)text;
}

char *text_trim(char *text)
{
	char *start = text_skip_blanks(text);
	size_t length = 0;

	for (const char *at = start; *at != '\0';) {
		if (!is_blank(text_take(&at)))
			length = at - start;
	}
	start[length] = '\0';
	return start;
}

/* Moves past the quote that `text` begins with, and returns its kind; or returns 0. */
static char take_quote(const char **text)
{
	const char *next = *text;
	char plain = *next != '\0' ? text_take(&next) : 0;

	if (plain != '"' && plain != '\'')
		return 0;
	*text = next;
	return plain;
}

char *text_unquote(char *text)
{
	const char *inside = text;
	char quote = take_quote(&inside);

	for (const char *at = inside; quote != 0 && *at != '\0';) {
		size_t offset = at - text;

		if (text_take(&at) == quote && *at == '\0') {
			text[offset] = '\0';
			return text + (inside - text);
		}
	}
	return text;
}

void text_cut_comment(char *text)
{
	const char *at = text;
	char quote = take_quote(&at), *rest = text;

	while (quote != 0 && *at != '\0' && rest == text) {
		if (text_take(&at) == quote)
			rest = text + (at - text);
	}
	rest[strcspn(rest, "#;")] = '\0';
}
