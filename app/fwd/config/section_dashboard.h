#pragma once

#include "config/endpoint.h"

enum {
	DASHBOARD_LISTENERS_MAX = 8
};

struct dashboard_config {
	struct dashboard_listener {
		struct endpoint endpoint;
		unsigned line;
	} listeners[DASHBOARD_LISTENERS_MAX];
	unsigned listener_count; /* 0: there is no dashboard */
	bool is_default;         /* the one listener was not asked for by name */
	bool shows_talkers;
};
