#pragma once

#include <linux/capability.h>
#include <stdint.h>

#define CAPABILITY(name) (UINT64_C(1) << (name))

/* Leaves the calling thread only those in `kept`, for good. A signal handler may call it. */
void capabilities_keep(uint64_t kept);

/* Those that a thread of this process is permitted, or 0 if it has ended. */
uint64_t capabilities_of(int thread);
