/* What a reload has and has not put in force, as three JSON arrays of phrases. */
#pragma once

#include <jansson.h>

struct reload_lists {
	json_t *applied;       /* "[punt] local = 500" */
	json_t *needs_restart; /* "[port em0] rx_queues" */
	json_t *failed;        /* errors, each with its cure */
};
