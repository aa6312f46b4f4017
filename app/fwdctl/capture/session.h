/* Takes a running capture's packets from fwd to a file, or to standard output as lines. */
#pragma once

#include "capture/pcapng.h"

struct capture_session {
	int socket;
	json_t *legend;
	struct pcapng *file; /* NULL: print lines */
	bool json;
	uint64_t count_max;
	double seconds_max; /* 0: no limit */

	uint64_t packets, lost;
	json_t *rule; /* the last that fwd named, or NULL */
};

enum session_end {
	SESSION_GOES_ON,
	SESSION_STOPPED, /* by a signal, or when its time was up */
	SESSION_COUNTED,
	SESSION_FILLED,
	SESSION_CUT_OFF, /* fwd has gone */
};

/* Returns an enum session_end, or -errno if the packets cannot be written. */
int session_run(struct capture_session *session);
