#include "fwd/table/prefix_set.h"

/* By address and then by length, so a prefix comes before all that it covers. */
static int compare_prefixes(const void *a, const void *b)
{
	return memcmp(a, b, sizeof(struct ip_prefix));
}

struct prefix_set *prefix_set_make(struct ip_prefix *prefixes, size_t count)
{
	struct prefix_set *set = malloc(sizeof(*set) + count * sizeof(*prefixes));

	if (set == NULL)
		return NULL;
	if (count > 0)
		qsort(prefixes, count, sizeof(*prefixes), compare_prefixes);
	set->count = 0;
	for (size_t i = 0; i < count; i++) {
		if (i == 0 || !ip_prefix_covers(&set->prefixes[set->count - 1], &prefixes[i]))
			set->prefixes[set->count++] = prefixes[i];
	}
	return set;
}

static int compare_to_prefix(const void *address, const void *item)
{
	const struct ip_prefix *prefix = item;

	return ip_prefix_contains(prefix, address)
	               ? 0
	               : memcmp(address, &prefix->address, sizeof(prefix->address));
}

bool prefix_set_contains(const struct prefix_set *set, const struct ip_address *address)
{
	return set != NULL && bsearch(address, set->prefixes, set->count, sizeof(*set->prefixes),
	                              compare_to_prefix) != NULL;
}
