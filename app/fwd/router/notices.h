/* Notices that tell an operator why transit traffic takes the slow path or bypasses a check. */
#pragma once

#include <jansson.h>

/* Sentences for each `slow_path` of the ports and VLANs in `snapshot`, and for its `bypassed`. */
json_t *notices_of(const json_t *snapshot);
