#include "command/commands.h"

/* Answers once a reading that began after the call is in force, also in the workers' tables. */
json_t *command_reload(struct command_context *context, struct control_call *call,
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
