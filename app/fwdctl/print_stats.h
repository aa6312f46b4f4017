#pragma once

#include <jansson.h>

/* The answer to `stats`, for people. Reasons that never happened are left out. */
void print_stats(json_t *stats);

/* The answer to `set`. */
void print_polling(json_t *polling);
