#include "syntax/suggest.h"

#include <ctype.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>

enum {
	WORD_BYTES_MAX = 32,
};

/* Counts the insertions, deletions, substitutions and swaps between two words, ignoring case. */
static unsigned edit_distance(const char *a, const char *b)
{
	size_t rows = strlen(a), columns = strlen(b);
	unsigned cost[WORD_BYTES_MAX + 1][WORD_BYTES_MAX + 1] = {0};

	if (rows > WORD_BYTES_MAX || columns > WORD_BYTES_MAX)
		return UINT_MAX;
	for (size_t i = 0; i <= rows; i++) {
		for (size_t j = 0; j <= columns; j++) {
			unsigned best = i + j;

			if (i > 0 && j > 0) {
				best = cost[i - 1][j - 1] +
				       (tolower(a[i - 1]) != tolower(b[j - 1]));
				best = MIN(best, MIN(cost[i - 1][j], cost[i][j - 1]) + 1);
			}
			if (i > 1 && j > 1 && tolower(a[i - 1]) == tolower(b[j - 2]) &&
			    tolower(a[i - 2]) == tolower(b[j - 1]))
				best = MIN(best, cost[i - 2][j - 2] + 1);
			cost[i][j] = best;
		}
	}
	return cost[rows][columns];
}

void suggestion_offer(struct suggestion *suggestion, const char *candidate)
{
	size_t length = strlen(suggestion->word), used = strlen(suggestion->choices);
	unsigned distance = edit_distance(suggestion->word, candidate);
	unsigned tolerance = length <= 4 ? 1 : 2;

	snprintf(suggestion->choices + used, sizeof(suggestion->choices) - used, "%s%s",
	         used > 0 ? ", " : "", candidate);
	if (length >= 3 && strncasecmp(suggestion->word, candidate, length) == 0)
		distance = MIN(distance, tolerance);
	if (distance <= tolerance &&
	    (suggestion->best == NULL || distance < suggestion->distance)) {
		suggestion->best = candidate;
		suggestion->distance = distance;
	}
}

const char *suggestion_cure(struct suggestion *suggestion)
{
	if (suggestion->best != NULL)
		snprintf(suggestion->cure, sizeof(suggestion->cure), "\n  did you mean `%s`?",
		         suggestion->best);
	else
		snprintf(suggestion->cure, sizeof(suggestion->cure), "\n  the choices are: %s",
		         suggestion->choices);
	return suggestion->cure;
}
