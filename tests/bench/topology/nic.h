/* Two ports in memory that always have frames, and whose rings reuse mbufs as a NIC's do. */
#pragma once

#include "fwd/port/port.h"
#include "path/lab.h"

enum {
	NIC_PORTS = 2,
	NIC_ROUTES = 16,  /* the frames go to 198.19.N.0/24 or 2001:db8:fNN::/48 */
	NIC_SOURCES = 16, /* and come from 198.18.(16 + N).0/24 or 2001:db8:eNN::/48 */
};

/* Fills in `ports`, and takes the place of their drivers. */
void nic_open(struct lab *lab, struct port ports[NIC_PORTS]);

/* Frames that are already in a ring keep their family. */
void nic_offer(enum ip_family family);

uint64_t nic_sent(unsigned port);
