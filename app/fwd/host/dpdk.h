/* What comes before DPDK's EAL starts. */
#pragma once

#include <stdbool.h>

/* Sends DPDK's messages to fwd's log, less those that alarm for no reason. */
void dpdk_log_redirect(void);

/*
 * Tries the telemetry sockets of other DPDK programs. Returns false, with a warning, if one does
 * not answer: DPDK calls each as it starts, and waits without limit for a suspended program.
 */
bool dpdk_peers_answer(void);
