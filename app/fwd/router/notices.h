/* What an operator must be told about transit that does not take the path they would expect. */
#pragma once

#include <jansson.h>

/* Sentences for each `slow_path` of the ports and VLANs in `snapshot`, and for its `bypassed`. */
json_t *notices_of(const json_t *snapshot);
