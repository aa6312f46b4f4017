/* What has happened to the followed interfaces, as far as neighbours and routes depend on it. */
#pragma once

#include <stdbool.h>

struct link_changes {
	bool any;
	bool came_or_went; /* one that may have neighbours */
	bool vrfs;         /* a VRF came or went, or an interface has changed its VRF */
	bool mtu;
	bool unnumbered_came_up; /* one without an IPv4 address carries routes again */
};
