#pragma once

#include <jansson.h>

/*
 * What happened each second between two answers to `stats`, as `top --json` prints it. NULL if
 * `before` is NULL, or is from an earlier run of fwd.
 */
json_t *rates_between(json_t *before, json_t *after);
