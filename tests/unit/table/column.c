#include "table/column.h"

#include "fwd/table/table_column.h"

void COLUMN_LOOKUP(const struct table *table, struct ip_address *addresses, column_t nexthops,
                   size_t count)
{
	void *bases[COLUMN_LENGTH] = {0};
	column_t first, second;
	struct ipv6_destinations to = {first, second, bases, offsetof(struct ip_address, bytes)};

	for (size_t i = 0; i < COLUMN_LENGTH; i++) {
		memcpy(&first[i], &addresses[i].bytes[0], sizeof(*first));
		memcpy(&second[i], &addresses[i].bytes[4], sizeof(*second));
		if (i < count)
			bases[i] = &addresses[i];
	}
	if (table->kind == TABLE_IPV6)
		table_lookup_ipv6(table, to, nexthops, count);
	else
		table_lookup_ipv4(table, first, nexthops, count);
}
