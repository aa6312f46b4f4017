/*
 * Stands in for DPDK's header under the sanitizers and clang-tidy. They understand memcpy(), and
 * DPDK's own copy, with all the intrinsics that it includes, takes a third of each file's time.
 */
#pragma once

#include <string.h>

#define rte_memcpy memcpy
