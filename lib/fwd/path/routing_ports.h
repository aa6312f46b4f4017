/* The UDP ports of routing protocols, whose packets always go to Linux. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

static inline bool is_routing_port(uint16_t port)
{
	switch (port) {
	case 520:  /* RIP */
	case 521:  /* RIPng */
	case 3784: /* BFD */
	case 3785: /* BFD echo */
	case 4784: /* multihop BFD */
	case 6696: /* Babel */
		return true;
	default:
		return false;
	}
}
