#include "command/commands.h"

#include "router/stats.h"

static json_t *command_stats(struct command_context *context,
                             struct control_call *call __rte_unused,
                             struct error *error __rte_unused)
{
	return stats_snapshot(context->router);
}

static json_t *command_sync(struct command_context *context, struct control_call *call __rte_unused,
                            struct error *error __rte_unused)
{
	return context->router->progress == MIRROR_IN_STEP ? json_object() : NULL;
}

static const struct {
	const char *name;
	command_function *run;
} commands[] = {
	{"capture", command_capture}, {"neighbors", command_neighbors},
	{"reload", command_reload},   {"route get", command_route_get},
	{"routes", command_routes},   {"set", command_set},
	{"sockets", command_sockets}, {"stats", command_stats},
	{"sync", command_sync},       {"verify", command_verify},
};

json_t *commands_run(void *context, struct control_call *call, struct error *error)
{
	for (size_t i = 0; i < RTE_DIM(commands); i++) {
		if (strcmp(call->command, commands[i].name) == 0)
			return commands[i].run(context, call, error);
	}
	error_format(error,
	             "fwd " FWD_VERSION " has no such command\n  use the fwdctl that came with it");
	return NULL;
}
