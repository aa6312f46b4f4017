/* What the control socket can be asked. All but the shortest commands have a file of their own. */
#pragma once

#include "capture/capture.h"
#include "command/mark.h"
#include "command/verify.h"
#include "control/socket.h"
#include "reload/reload.h"
#include "router/router.h"

struct command_context {
	struct router *router;
	struct captures captures;
	struct mark mark;
	struct reload reload;
	struct verifier verifier;
};

/* A control_handler for a struct command_context. */
json_t *commands_run(void *context, struct control_call *call, struct error *error);

/* Each returns what a control_handler would. */
typedef json_t *command_function(struct command_context *context, struct control_call *call,
                                 struct error *error);

command_function command_capture, command_firewall, command_flows, command_neighbors,
	command_route_get, command_routes, command_verify;
command_function command_interfaces, command_talkers;
command_function command_mark, command_optics, command_xstats;

/* The counters of a port's driver, by name; or NULL. The port must not be busy. */
json_t *xstats_json(const struct port *port, struct error *error);
