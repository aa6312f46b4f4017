/* The UDP ports of routing protocols, which are Linux's: no service may listen on one. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum {
	PORT_RIP = 520,
	PORT_RIPNG = 521,
	PORT_BFD = 3784,
	PORT_BFD_ECHO = 3785,
	PORT_BFD_MULTIHOP = 4784,
	PORT_BABEL = 6696,
};

static inline bool is_routing_port(uint16_t port)
{
	return port == PORT_RIP || port == PORT_RIPNG || port == PORT_BFD ||
	       port == PORT_BFD_ECHO || port == PORT_BFD_MULTIHOP || port == PORT_BABEL;
}
