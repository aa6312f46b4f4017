#include "commands.h"

#include "fwd/log.h"
#include "stats.h"

static json_t *run_stats(struct router *router, json_t *arguments __rte_unused,
                         struct error *error __rte_unused)
{
	return stats_snapshot(router);
}

static json_t *run_sync(struct router *router, json_t *arguments __rte_unused,
                        struct error *error __rte_unused)
{
	return router->progress == MIRROR_IN_STEP ? json_object() : NULL;
}

/* The arguments are keys and values in turn. All are applied at once, or none. */
static json_t *run_set(struct router *router, json_t *arguments, struct error *error)
{
	struct polling polling = router->datapath.live.polling;

	for (size_t i = 0; i < json_array_size(arguments); i += 2) {
		const char *key = json_string_value(json_array_get(arguments, i));
		const char *value = json_string_value(json_array_get(arguments, i + 1));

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

json_t *commands_run(void *context, const char *name, json_t *arguments, struct error *error)
{
	static const struct {
		const char *name;
		json_t *(*run)(struct router *router, json_t *arguments, struct error *error);
	} commands[] = {{"set", run_set}, {"stats", run_stats}, {"sync", run_sync}};

	for (size_t i = 0; i < RTE_DIM(commands); i++) {
		if (strcmp(name, commands[i].name) == 0)
			return commands[i].run(context, arguments, error);
	}
	error_format(error,
	             "fwd " FWD_VERSION " has no such command\n  use the fwdctl that came with it");
	return NULL;
}
