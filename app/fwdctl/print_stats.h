#pragma once

#include <jansson.h>

/* The answer to `stats`, for people. Reasons that never happened are left out. */
void print_stats(json_t *stats);
