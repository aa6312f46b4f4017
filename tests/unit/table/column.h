/* The lookups of table_column.h on plain addresses, compiled for each instruction set. */
#pragma once

#include "fwd/table/table.h"

/* It reads COLUMN_LENGTH addresses, so that the lanes past `count` hold something. */
typedef void column_lookup(const struct table *table, struct ip_address *addresses,
                           column_t nexthops, size_t count);

column_lookup column_lookup_baseline, column_lookup_avx2;
