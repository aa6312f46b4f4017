/*
 * Copies packets from the workers to clients of the control socket.
 *
 * A capture has a queue from each worker, which the control thread empties as fast as the client
 * reads. A worker that finds its queue full counts the packet as lost and goes on. With no capture
 * running, the workers have no observer.
 */
#pragma once

#include "capture/selection.h"
#include "control/socket.h"
#include "fwd/worker/datapath.h"

enum {
	CAPTURES_MAX = 4
};

struct captures {
	struct observer observer;
	struct capture *_Atomic running[CAPTURES_MAX];

	/* The rest is the control thread's. */
	struct datapath *datapath;
	struct reclaim *reclaim;
	struct mirror *mirror;
};

void captures_init(struct captures *captures, struct datapath *datapath, struct reclaim *reclaim,
                   struct mirror *mirror);

/* Every stream must be closed. When this returns, no worker is looking at `captures`. */
void captures_destroy(struct captures *captures);

/* Returns the stream of protocol/capture.h, or NULL with an error. */
struct control_stream *capture_start(struct captures *captures,
                                     const struct capture_selection *selection,
                                     struct error *error);
