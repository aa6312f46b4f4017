/*
 * Shows the counters outside the control socket: in DPDK's telemetry, and with a [dashboard]
 * section as a web page and as Prometheus metrics. All of it is written from the snapshot that
 * `fwdctl stats` prints. These calls are for the control thread, and none waits for a client.
 */
#pragma once

#include "fwd/base/error.h"

struct router;

/* Sets router->dashboard. */
int dashboard_start(struct router *router, struct error *error);
void dashboard_stop(struct router *router);

/* When the descriptor is readable, dashboard_work() has a snapshot to take. */
int dashboard_fd(const struct router *router);
void dashboard_work(struct router *router);
