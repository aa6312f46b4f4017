/* Amounts of memory. */
#pragma once

#include "config/section.h"

/*
 * Sets a uint64_t to a number of bytes, from 196608, 192K, 192k, 192 KiB, 64M or 2G. Every unit is
 * a power of 1024. The key's range is in units of its `kilo` bytes.
 */
int set_size(const struct setting *setting, struct error *error);
