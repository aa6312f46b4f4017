#include "command/commands.h"

#include "command/arguments.h"
#include "fwd/base/log.h"
#include "router/stats.h"

static json_t *command_stats(struct command_context *context, struct control_call *call,
                             struct error *error)
{
	json_t *stats = stats_snapshot(context->router);

	if (argument_text(call, "since-mark") == NULL)
		return stats;
	return mark_subtract_stats(&context->mark, stats, error);
}

static json_t *command_sync(struct command_context *context, struct control_call *call,
                            struct error *error __rte_unused)
{
	struct router *router = context->router;

	if (call->ticket == 0)
		call->ticket = mirror_request_poll(router->mirror);
	if (router->progress != MIRROR_IN_STEP ||
	    !mirror_has_polled(router->mirror, call->ticket) || !port_states_are_settled(router))
		return NULL;
	return json_object();
}

/* Answers once a reload that began after the call is in force, also in the workers' tables. */
static json_t *command_reload(struct command_context *context, struct control_call *call,
                              struct error *error)
{
	json_t *report;

	if (call->ticket == 0)
		call->ticket = reload_request(&context->reload);
	report = reload_outcome(&context->reload, call->ticket, error);
	if (context->router->progress != MIRROR_BUSY)
		return report;
	json_decref(report);
	return NULL;
}

/* The arguments are keys and values in turn. All are applied at once, or none. */
static json_t *command_set(struct command_context *context, struct control_call *call,
                           struct error *error)
{
	struct router *router = context->router;
	struct polling polling = router->datapath.live.polling;

	if (call->arguments != NULL && !json_is_null(call->arguments) &&
	    !json_is_array(call->arguments)) {
		error_format(error, "the settings must be a list of keys and values\n"
		                    "  as in: [\"hz\", \"2000\"]");
		return NULL;
	}
	for (size_t i = 0; i < json_array_size(call->arguments); i += 2) {
		const char *key = json_string_value(json_array_get(call->arguments, i));
		const char *value = json_string_value(json_array_get(call->arguments, i + 1));

		if (key == NULL || value == NULL) {
			error_format(
				error,
				"each setting needs a key and a value\n  as in: fwdctl set hz 2000 quota 256");
			return NULL;
		}
		if (config_set_polling(&polling, key, value, error) != 0)
			return NULL;
	}
	if (!polling_equal(polling, router->datapath.live.polling))
		log_info("polling is now: burst %u, hz %u, quota %u, idle %s", polling.burst,
		         polling.hz, polling.quota, polling.spin ? "spin" : "sleep");
	datapath_set_polling(&router->datapath, polling);
	return stats_polling(router);
}

enum {
	SOCKETS_USUAL = 1000,
	SOCKETS_MAX = 20000, /* bounded, as the answer is made in one turn of the control loop */
};

/* Arguments: `service` and `limit`. */
static json_t *command_sockets(struct command_context *context, struct control_call *call,
                               struct error *error)
{
	uint32_t limit = SOCKETS_USUAL;

	if (argument_number(call, "limit", 0, SOCKETS_MAX, &limit, error) != 0)
		return NULL;
	return services_sockets_json(context->router->services, argument_text(call, "service"),
	                             limit, error);
}

static const struct {
	const char *name;
	command_function *run;
} commands[] = {
	{"capture", command_capture}, {"firewall", command_firewall},
	{"flows", command_flows},     {"neighbors", command_neighbors},
	{"reload", command_reload},   {"route get", command_route_get},
	{"routes", command_routes},   {"set", command_set},
	{"sockets", command_sockets}, {"stats", command_stats},
	{"sync", command_sync},       {"verify", command_verify},
	{"talkers", command_talkers}, {"interfaces", command_interfaces},
	{"mark", command_mark},       {"optics", command_optics},
	{"xstats", command_xstats},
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
