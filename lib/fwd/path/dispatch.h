/* Sends packets to their fates: a port, Linux, or the pool. Each is counted exactly once. */
#pragma once

#include "fwd/path/worker.h"

/* Disposes of the worker's burst, which arrived on port `from`. */
void dispatch(struct worker *worker, unsigned from);

/* Transmits some of the frames that Linux has left for `port`. */
void dispatch_from_linux(struct worker *worker, unsigned port);
