/* Other DPDK programs, whose telemetry sockets lie in the folder that fwd's would. */
#pragma once

#include <stdbool.h>

/*
 * DPDK calls each of those sockets as it starts, and waits without limit for a program that is
 * suspended. Returns false, with a warning, if one does not answer.
 */
bool dpdk_peers_answer(void);
