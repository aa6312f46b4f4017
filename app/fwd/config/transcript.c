#include "config/transcript.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Takes over the line's strings, of which one may be NULL for lack of memory. */
static int add_line(struct transcript *transcript, struct transcript_line line, struct error *error)
{
	if (line.section == NULL || line.value == NULL || !array_push(&transcript->lines, line)) {
		free(line.section);
		free(line.value);
		return error_set(error, ENOMEM, "out of memory");
	}
	return 0;
}

int transcript_add_section(struct transcript *transcript, const char *kind, const char *name,
                           struct error *error)
{
	char *section;

	if (asprintf(&section, "%s%s%s", kind, *name != '\0' ? " " : "", name) < 0)
		section = NULL;
	return add_line(transcript, (struct transcript_line){kind, section, "", strdup("")}, error);
}

int transcript_add_key(struct transcript *transcript, const char *key, const char *value,
                       struct error *error)
{
	const struct transcript_line *last = &transcript->lines.items[transcript->lines.count - 1];
	struct transcript_line line = {last->kind, strdup(last->section), key, strdup(value)};

	return add_line(transcript, line, error);
}

void transcript_free(struct transcript *transcript)
{
	for (size_t i = 0; i < transcript->lines.count; i++) {
		free(transcript->lines.items[i].section);
		free(transcript->lines.items[i].value);
	}
	free(transcript->lines.items);
	*transcript = (struct transcript){0};
}

const char *transcript_value(const struct transcript *transcript, const char *section,
                             const char *key)
{
	for (size_t i = 0; i < transcript->lines.count; i++) {
		const struct transcript_line *line = &transcript->lines.items[i];

		if (strcmp(line->section, section) == 0 && strcmp(line->key, key) == 0)
			return line->value;
	}
	return NULL;
}
