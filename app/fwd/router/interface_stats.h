/* The followed interfaces' part of the snapshot. */
#pragma once

#include <jansson.h>

#include "router/router.h"

/* Adds what every interface has, a twin too: its ifindex, its VRF and its causes. */
json_t *interface_stats_common(json_t *object, const struct interface_table *table,
                               const struct interface_view *view);

/* A twin's bond by name, or null. */
json_t *interface_stats_bond(const struct interface_table *table,
                             const struct interface_view *twin);

/* Adds `bonds`, `vlans`, `macvlans` and `vrfs` to a snapshot that has its `ports`. */
void interface_stats_add(json_t *snapshot, const struct router *router);
