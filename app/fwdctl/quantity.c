#include "quantity.h"

#include <ctype.h>
#include <errno.h>
#include <string.h>

static int refuse(const struct invocation *invocation, int flag, const char *wanted)
{
	return fail_usage(invocation->command, "--%s takes %s, not `%s`",
	                  invocation->command->flags[flag].name, wanted, invocation->values[flag]);
}

int flag_count(const struct invocation *invocation, int flag, unsigned kilo, uint64_t *value)
{
	static const char suffixes[] = "KMG";
	const char *text = invocation->values[flag], *suffix;
	bool is_sound;
	char *end;

	if (text == NULL)
		return 0;
	errno = 0;
	*value = strtoull(text, &end, 10);
	is_sound = isdigit((unsigned char)*text) && errno == 0 && *value > 0;
	suffix = *end != '\0' ? strchr(suffixes, toupper((unsigned char)*end)) : NULL;
	if (suffix != NULL) {
		for (const char *step = suffixes; step <= suffix; step++)
			is_sound &= !__builtin_mul_overflow(*value, kilo, value);
		end++;
	}
	if (is_sound && *end == '\0')
		return 0;
	return refuse(invocation, flag, "a whole number from 1, such as 500 or 10M");
}

int flag_seconds(const struct invocation *invocation, int flag, double *value)
{
	const char *text = invocation->values[flag];
	char *end;

	if (text == NULL)
		return 0;
	*value = strtod(text, &end);
	if (*end == '\0' && *value >= 0.01 && *value <= 365 * 86400)
		return 0;
	return refuse(invocation, flag, "seconds, from 0.01 to a year's");
}
