/* Reads a UDP datagram out of an IP packet. Any bytes at all may be given. */
#pragma once

#include <stdbool.h>

#include "config/endpoint.h"

enum udp_verdict {
	UDP_FOREIGN, /* not UDP, or with no ports to tell whose it is */
	UDP_WHOLE,
	UDP_FRAGMENT,
	UDP_MALFORMED,
};

struct udp_datagram {
	struct endpoint source, destination;
	const uint8_t *header;
	uint16_t length; /* with its header */
};

enum {
	UDP_HEADER = 8
};

/* Fills the addresses unless the packet is foreign, and the rest if it is whole. */
enum udp_verdict udp_parse(const uint8_t *packet, size_t size, struct udp_datagram *datagram);

bool udp_checksum_is_good(const struct udp_datagram *datagram);
