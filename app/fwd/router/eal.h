/* Starts DPDK's environment with options derived from the config, under any that the user gave. */
#pragma once

#include "config/config.h"
#include "fwd/worker/datapath.h"

/*
 * Fills in the workers of `settings`. The calling thread ends up on the CPUs that no worker has,
 * if there are any.
 */
int eal_start(const struct config *config, const struct options *options,
              struct datapath_settings *settings, struct error *error);

/* The first CPU of a worker's lcore. */
unsigned eal_cpu_of(unsigned lcore);
