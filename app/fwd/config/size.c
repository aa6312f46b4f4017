#include "config/size.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char UNITS[] = "KMG";

struct size_text {
	char text[24];
};

/* Returns the bytes in a unit such as KiB, or 0 if the text is no unit. */
static uint64_t bytes_in(const char *unit)
{
	const char *prefix;

	unit += strspn(unit, " ");
	if (*unit == '\0' || strcasecmp(unit, "B") == 0)
		return 1;
	prefix = strchr(UNITS, toupper((unsigned char)*unit++));
	if (prefix == NULL ||
	    (*unit != '\0' && strcasecmp(unit, "B") != 0 && strcasecmp(unit, "iB") != 0))
		return 0;
	return UINT64_C(1024) << 10 * (prefix - UNITS);
}

static struct size_text size_text(uint64_t bytes)
{
	struct size_text result;
	char unit = '\0';

	for (const char *next = UNITS; *next != '\0' && bytes > 0 && bytes % 1024 == 0; next++) {
		bytes /= 1024;
		unit = *next;
	}
	snprintf(result.text, sizeof(result.text), "%" PRIu64 "%c", bytes, unit);
	return result;
}

int set_size(const struct setting *setting, struct error *error)
{
	const struct key *key = setting->key;
	const char *text = setting->value;
	uint64_t min = (uint64_t)key->range.min * key->range.kilo;
	uint64_t max = (uint64_t)key->range.max * key->range.kilo;
	char *rest;
	uint64_t count = strtoull(text, &rest, strncasecmp(text, "0x", 2) == 0 ? 16 : 10);
	uint64_t unit = bytes_in(rest);

	if (!isdigit((unsigned char)text[0]) || unit == 0 || count > max / unit ||
	    count * unit < min)
		return error_set(error, EINVAL,
		                 "%s must be a size from %s to %s, not `%.64s`\n"
		                 "  give a whole number of bytes, or of K, M or G",
		                 key->name, size_text(min).text, size_text(max).text, text);
	*(uint64_t *)((char *)setting->target + key->offset) = count * unit;
	return 0;
}
