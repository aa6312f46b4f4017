/* Reads the members of a call's `arguments` object. Errors are for whoever typed the command. */
#pragma once

#include "command/commands.h"

/* NULL unless it is there, and a string. */
static inline const char *argument_text(const struct control_call *call, const char *name)
{
	return json_string_value(json_object_get(call->arguments, name));
}

/* These leave the outcome as it is if the argument is absent. Numbers come as the user's text. */
int argument_number(const struct control_call *call, const char *name, uint32_t min, uint32_t max,
                    uint32_t *number, struct error *error);
int argument_address(const struct control_call *call, const char *name, struct ip_address *address,
                     struct error *error);

/* Returns the index of the port, or -ENODEV. */
int find_port(const struct router *router, const char *name, struct error *error);

/* Returns the VRF's device, or NULL. */
const struct interface_view *find_vrf(const struct mirror *mirror, const char *name,
                                      struct error *error);
