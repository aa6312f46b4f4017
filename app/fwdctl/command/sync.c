#include "client.h"

static int run(const struct invocation *invocation)
{
	struct control_request request = {.command = "sync", .timeout = TIMEOUT_TABLES};

	return client_show(invocation, request, NULL);
}

const struct subcommand sync_command = {
	.name = "sync",
	.summary = "wait until fwd has applied every change that Linux has announced",
	.run = run,
};
