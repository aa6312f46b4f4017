/* Finds the DPDK port for a `device` line, or says why there is none. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "fwd/base/error.h"

/* The EAL has probed the PCI devices; a virtual one is created here. */
int probe_device(const char *devargs, uint16_t *ethdev, bool *is_virtual, struct error *error);
