/* What the packet path knows of the port on which a burst arrived. One atomic load reads it. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "fwd/bounds.h"

struct ingress {
	_Alignas(8) uint8_t mac[MAC_BYTES];
	uint8_t fast_families; /* a bit for each enum ip_family whose transit need not go to Linux
	                        */
	bool up : 1;
	bool promiscuous : 1;
};

static inline bool ingress_is_fast(struct ingress ingress, unsigned family)
{
	return ingress.fast_families >> family & 1;
}
