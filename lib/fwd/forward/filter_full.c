/*
 * Speed matters most when the rings are filling, so a full slice has its own copy of the firewall's
 * stages, in which every loop's count is a constant. This file is compiled once for each
 * instruction set, with FILTER_FULL_SLICE as the name of its entry point.
 */
#define ONLY_FULL_SLICES true

#include "fwd/forward/filter_slice.h"

bool FILTER_FULL_SLICE(const struct forwarder *forwarder, const struct iface *port,
                       struct slice slice, struct shape shape, const struct firewall *firewall,
                       size_t tolerance)
{
	return filter_slice(forwarder, port, slice, shape, firewall, tolerance);
}
