#include <stdio.h>

#include "answer.h"
#include "client.h"

static bool is_complete(json_t *report)
{
	json_t *skipped = json_object_get(report, "skipped");

	return *text(skipped, "ipv4") == '\0' && *text(skipped, "ipv6") == '\0';
}

static void print(json_t *report)
{
	const char *family;
	json_t *entry;
	size_t index;

	json_array_foreach(json_object_get(report, "shown"), index, entry) {
		printf("%s%s%s\n  Linux: %s\n  fwd:   %s\n", text(entry, "address"),
		       *text(entry, "packet") != '\0' ? " " : "", text(entry, "packet"),
		       text(entry, "linux"), text(entry, "fwd"));
	}
	json_object_foreach(json_object_get(report, "skipped"), family, entry) {
		if (json_is_string(entry))
			printf("%s was not compared, because %s\n", family,
			       json_string_value(entry));
	}
	if (number(report, "differences") != 0)
		printf("fwd differs from Linux at %lld of %lld addresses\n"
		       "  if Linux's tables were at rest, restart fwd and report this output\n",
		       number(report, "differences"), number(report, "addresses"));
	else if (is_complete(report))
		printf("fwd agrees with Linux at %lld addresses, and leaves %lld of them to it\n",
		       number(report, "addresses"), number(report, "left_to_linux"));
	else if (number(report, "addresses") != 0)
		printf("no difference at the %lld addresses that were compared\n",
		       number(report, "addresses"));
}

static int run(const struct invocation *invocation)
{
	struct control_request request = {.command = "verify", .timeout = TIMEOUT_TABLES};
	json_t *report = client_ask(invocation, request);
	int status;

	if (report == NULL)
		return EXIT_FAILURE;
	if (invocation->json)
		print_json(report);
	else
		print(report);
	status = number(report, "differences") == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
	if (!is_complete(report))
		status = fail("not all of the tables could be compared\n"
		              "  verify again once the cause has gone");
	json_decref(report);
	return status;
}

const struct subcommand verify_command = {
	.name = "verify",
	.summary = "compare fwd's tables with Linux's, and fail unless all agree",
	.run = run,
};
