#include "policy/set_column.h"

#include "fwd/policy/set_lookup.h"

uint64_t SET_LOOKUP(const struct set_version *set, const struct set_query *query, uint64_t packets)
{
	return set_lookup(set, query, packets);
}
