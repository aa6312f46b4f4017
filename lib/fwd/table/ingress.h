/* What the packet path knows of the port or VLAN on which a frame arrived. One load reads it. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "fwd/base/bounds.h"

enum rp_filter {
	RP_FILTER_OFF,
	RP_FILTER_STRICT,
	RP_FILTER_LOOSE,
};

struct ingress {
	_Alignas(8) uint8_t mac[MAC_BYTES];
	uint8_t port;
	/* These two have a bit for each enum ip_family. */
	uint8_t fast_families : 2;  /* its transit need not go to Linux */
	uint8_t plainly_routed : 2; /* nor need a service's replies: the tables tell their way */
	uint8_t rp_filter : 2;
	bool up : 1;
	bool promiscuous : 1;
};

static inline bool ingress_is_fast(struct ingress ingress, unsigned family)
{
	return ingress.fast_families >> family & 1;
}

static inline bool ingress_is_plainly_routed(struct ingress ingress, unsigned family)
{
	return ingress.plainly_routed >> family & 1;
}
