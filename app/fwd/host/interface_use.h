/*
 * What the machine would lose with one of the interfaces of fwd's own namespace, and with the
 * bonds, bridges and VLANs on top of it.
 */
#pragma once

#include "fwd/base/ip.h"

struct interface_use {
	bool carries_default;   /* in either family and any table. Also if Linux will not tell */
	struct ip_text address; /* one that reaches beyond the link, or "" */
};

struct interface_use interface_use(const char *interface);
