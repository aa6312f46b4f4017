/* Says in one line what caused most of the loss during a stretch of time, and what would end it. */
#pragma once

#include <stddef.h>

#include "fwd/worker/window.h"

struct diagnosis {
	const char *limit; /* a fixed word, for programs */
	char text[1024];
	const char *port_losses[PORTS_MAX]; /* as in struct losses */
};

struct diagnosis diagnose(const struct window *window);
