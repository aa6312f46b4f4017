#pragma once

#include <stdbool.h>

/*
 * Whether a default route of fwd's own namespace, in either family and any table, leaves by
 * `interface`, or by a bond, bridge or VLAN on top of it. If Linux will not tell, the answer is
 * yes.
 */
bool default_route_uses(const char *interface);
