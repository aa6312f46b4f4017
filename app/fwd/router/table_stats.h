#pragma once

#include <jansson.h>

#include "fwd/mirror/mirror.h"

/* The `tables` object of the stats. */
json_t *table_stats_json(const struct mirror *mirror, const struct mirror_stats *stats);
