/* Draws `fwdctl top`. Where the terminal is short, the chart gives way first. */
#pragma once

#include <jansson.h>

#include "fwd/base/error.h"

struct view {
	json_t *stats;        /* the last that fwd gave, or NULL */
	json_t *history;      /* of rates_between(), oldest first */
	struct error trouble; /* empty while fwd answers */
};

void screen_draw(const struct view *view);
