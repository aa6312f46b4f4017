/* What the packet path knows of the port on which a burst arrived. One atomic load reads it. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "fwd/bounds.h"

struct ingress {
	_Alignas(8) uint8_t mac[MAC_BYTES];
	/* These two have a bit for each enum ip_family. */
	uint8_t fast_families;      /* its transit need not go to Linux */
	uint8_t plainly_routed : 2; /* nor need a service's replies: the tables tell their way */
	bool up : 1;
	bool promiscuous : 1;
};

static inline bool ingress_is_fast(struct ingress ingress, unsigned family)
{
	return ingress.fast_families >> family & 1;
}
