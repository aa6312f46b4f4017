#include "command/commands.h"
#include "fwd/base/log.h"
#include "router/stats.h"

/* The arguments are keys and values in turn. All are applied at once, or none. */
json_t *command_set(struct command_context *context, struct control_call *call, struct error *error)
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
