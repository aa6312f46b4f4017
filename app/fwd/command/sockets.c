/* Arguments: `service` and `limit`. */
#include "command/arguments.h"

enum {
	SOCKETS_USUAL = 1000,
	SOCKETS_MAX = 20000, /* an answer is made in one turn of the control loop */
};

json_t *command_sockets(struct command_context *context, struct control_call *call,
                        struct error *error)
{
	uint32_t limit = SOCKETS_USUAL;

	if (argument_number(call, "limit", 0, SOCKETS_MAX, &limit, error) != 0)
		return NULL;
	return services_sockets_json(context->router->services, argument_text(call, "service"),
	                             limit, error);
}
