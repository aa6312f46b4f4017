/* The /fwd commands of DPDK's telemetry socket. DPDK runs them on threads of its own. */
#pragma once

#include "dashboard/publisher.h"

void telemetry_start(struct publisher *publisher);

/* Returns once no command uses the publisher. From then on they answer null. */
void telemetry_stop(void);
