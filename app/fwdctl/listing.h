/* Tables that fwd gives a page at a time. */
#pragma once

#include "command.h"

/* The command's first two flags are -4 and -6, and its word is a prefix. Returns the status. */
int listing_show(const struct invocation *invocation, void (*print)(json_t *entry));

/* Much as `ip route` would. */
void print_route(json_t *route);

/* Its addresses and ports, without an end of line. */
void print_tuple(json_t *tuple);

/* Counts are of the original direction, and after a slash of the reply. */
void print_flow(json_t *flow);
