/* Gives up, for good and in every thread, the capabilities that only the start needed. */
#pragma once

#include "config/config.h"

/* Once the router runs. A thread that cannot be reached is warned of. */
void privileges_reduce(const struct config *config);
