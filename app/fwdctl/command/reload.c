#include <stdio.h>

#include "answer.h"
#include "client.h"

static bool is_complete(json_t *report)
{
	return json_array_size(json_object_get(report, "needs_restart")) == 0 &&
	       json_array_size(json_object_get(report, "failed")) == 0;
}

static void print(json_t *report)
{
	json_t *polling = json_object_get(report, "polling"), *value;
	bool has_changed = json_is_object(polling);
	const char *kind;
	size_t index;

	printf("%s %s\n", is_complete(report) ? "reloaded" : "applied only part of",
	       text(report, "file"));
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
	json_array_foreach(json_object_get(report, "applied"), index, value) {
		printf("applied: %s\n", json_string_value(value));
		has_changed = true;
	}
	if (!has_changed)
		puts("nothing has changed");
	json_array_foreach(json_object_get(report, "needs_restart"), index, value) {
		printf("needs a restart: %s\n", json_string_value(value));
	}
	json_array_foreach(json_object_get(report, "failed"), index, value) {
		printf("failed: %s\n", json_string_value(value));
	}
}

static int run(const struct invocation *invocation)
{
	struct control_request request = {.command = "reload", .timeout = TIMEOUT_TABLES};
	json_t *report = client_ask(invocation, request);
	int status = EXIT_SUCCESS;

	if (report == NULL)
		return EXIT_FAILURE;
	if (invocation->json)
		print_json(report);
	else
		print(report);
	if (!is_complete(report))
		status = fail("not all of %s is in force\n  %s", text(report, "file"),
		              json_array_size(json_object_get(report, "failed")) == 0
		                      ? "restart fwd for the rest"
		                      : "mend what failed, and reload again");
	json_decref(report);
	return status;
}

const struct subcommand reload_command = {
	.name = "reload",
	.summary = "apply the config file again, and fail if any of it is not in force",
	.run = run,
};
