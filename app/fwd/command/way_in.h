/* Chooses the interface by which the packet of `route get` arrives. */
#pragma once

#include "command/commands.h"

/* By the argument `in`, or else by `vrf` and the source. Returns NULL with an error. */
const struct interface_view *way_in_choose(const struct router *router,
                                           const struct control_call *call,
                                           const struct ip_address *source, struct error *error);

/* An interface by which the table with this id sends to `address`, or NULL if it names none. */
const struct interface_view *interface_towards(const struct router *router, uint32_t id,
                                               const struct ip_address *address);
