/*
 * Readies conntrack for a RST that a worker has checked. Linux would judge it by the last ACK that
 * it saw itself, which may be gigabytes old, so it is told to forget that. Any punted ACK brings it
 * back, so this is done by the punt thread, just before the RST.
 */
#pragma once

#include <stddef.h>

#include "fwd/linux/netlink.h"

/* `frame` is a sound TCP segment, tagged or not. `netfilter` may be closed. */
void reset_prepare(struct netlink *netfilter, const uint8_t *frame, size_t length);
