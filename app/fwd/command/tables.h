#pragma once

#include <jansson.h>

#include "fwd/mirror/listing.h"

/* As `fwdctl routes` and `fwdctl route get` show it. */
json_t *route_json(const struct listed_route *route);
