#include "client.h"

static int run(const struct invocation *invocation)
{
	struct request request = {.command = "sync", .patience = PATIENCE_TABLES};

	return client_show(invocation, request, NULL);
}

const struct command sync_command = {
	.name = "sync",
	.summary = "wait until fwd has applied every change that Linux has announced",
	.run = run,
};
