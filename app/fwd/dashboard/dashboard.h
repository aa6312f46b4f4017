/*
 * Shows the counters outside the control socket: in DPDK's telemetry, and with a [dashboard]
 * section as a web page and as Prometheus metrics. All of it is written from the snapshot that
 * `fwdctl stats` prints. These calls are for the control thread, and none waits for a client.
 */
#pragma once

#include <jansson.h>

#include "config/config.h"
#include "fwd/base/error.h"

struct dashboard;

/* Returns NULL with an error. dashboard_stop() accepts NULL. */
struct dashboard *dashboard_start(const struct config *config, struct error *error);
void dashboard_stop(struct dashboard *dashboard);

/* The descriptor becomes readable when a client waits for a snapshot. */
int dashboard_fd(const struct dashboard *dashboard);
bool dashboard_wants_snapshot(struct dashboard *dashboard);

/* Takes over the reference to `snapshot`. */
void dashboard_publish(struct dashboard *dashboard, json_t *snapshot);
