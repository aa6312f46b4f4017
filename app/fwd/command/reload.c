#include "commands.h"

/* Answers once a reading that began after the call is in force, also in the workers' tables. */
json_t *command_reload(struct command_context *context, struct control_call *call,
                       struct error *error)
{
	if (call->ticket == 0)
		call->ticket = reload_request(&context->reload);
	if (context->router->progress != MIRROR_IN_STEP)
		return NULL;
	return reload_outcome(&context->reload, call->ticket, error);
}
