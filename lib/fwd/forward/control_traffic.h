/* Knows the packets of the protocols that hold a network together. */
#pragma once

#include "fwd/packet/parse.h"
#include "fwd/table/fib.h"

enum {
	DHCP_BYTES_MIN = 268, /* IP, UDP, BOOTP's fixed fields and the magic cookie (RFC 2131 2) */
};

/* Whether it is a routing protocol's packet for the router, and a neighbour could have sent it. */
bool is_from_routing_neighbor(const struct fib *fib, const struct ip_packet *packet);

/* DHCP's daemons listen on packet sockets, which hear a frame whatever IP then does with it. */
bool is_dhcp(const struct ip_packet *packet);

/* So does FRR for the BFD echoes that come back to it, which IP drops for their source. */
bool is_bfd_echo(const struct ip_packet *packet);
