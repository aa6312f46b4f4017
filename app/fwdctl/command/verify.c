#include <stdio.h>

#include "answer.h"
#include "client.h"

static void print(json_t *report)
{
	const char *family;
	json_t *entry;
	size_t index;

	json_array_foreach(json_object_get(report, "shown"), index, entry) {
		printf("%s\n  Linux: %s\n  fwd:   %s\n", text(entry, "address"),
		       text(entry, "linux"), text(entry, "fwd"));
	}
	json_object_foreach(json_object_get(report, "skipped"), family, entry) {
		if (json_is_string(entry))
			printf("%s was not compared, because %s\n", family,
			       json_string_value(entry));
	}
	if (number(report, "differences") == 0)
		printf("fwd agrees with Linux at %lld addresses, and leaves %lld of them to it\n",
		       number(report, "addresses"), number(report, "left_to_linux"));
	else
		printf("fwd differs from Linux at %lld of %lld addresses\n"
		       "  if Linux's tables were at rest, restart fwd and report this output\n",
		       number(report, "differences"), number(report, "addresses"));
}

static int run(const struct invocation *invocation)
{
	struct request request = {.command = "verify", .patience = PATIENCE_TABLES};
	json_t *report = client_ask(invocation, request);
	bool agrees = report != NULL && number(report, "differences") == 0;

	if (report != NULL && invocation->json)
		print_json(report);
	else if (report != NULL)
		print(report);
	json_decref(report);
	return agrees ? EXIT_SUCCESS : EXIT_FAILURE;
}

const struct command verify_command = {
	.name = "verify",
	.summary = "compare fwd's tables with Linux's, and fail if they differ",
	.run = run,
};
