#include <stdio.h>

#include "answer.h"
#include "client.h"

static void print(json_t *report)
{
	json_t *polling = json_object_get(report, "polling"), *value;
	bool has_changed = json_is_object(polling);
	const char *kind;
	size_t index;

	printf("reloaded %s\n", text(report, "file"));
	if (has_changed)
		printf("polling: %s\n", polling_text(polling).text);
	json_object_foreach(report, kind, value) {
		if (number(value, "added") + number(value, "changed") + number(value, "removed") ==
		    0)
			continue;
		printf("%s: %lld added, %lld changed, %lld removed\n", kind, number(value, "added"),
		       number(value, "changed"), number(value, "removed"));
		has_changed = true;
	}
	if (!has_changed)
		puts("nothing has changed");
	json_array_foreach(json_object_get(report, "needs_restart"), index, value) {
		printf("needs a restart: %s\n", json_string_value(value));
	}
}

static int run(const struct invocation *invocation)
{
	struct request request = {.command = "reload", .patience = PATIENCE_TABLES};

	return client_show(invocation, request, print);
}

const struct command reload_command = {
	.name = "reload",
	.summary = "apply the config file again, and name what needs a restart",
	.run = run,
};
