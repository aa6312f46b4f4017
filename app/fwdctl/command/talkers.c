#include <stdio.h>

#include "answer.h"
#include "client.h"

static void print_list(const json_t *rows, const char *heading)
{
	const json_t *row;
	size_t index;

	printf("\n%-39s %9s %8s %6s %8s %8s\n", heading, "packets/s", "bits/s", "share", "dropped",
	       "samples");
	json_array_foreach(rows, index, row) {
		printf("%-39s %9s %8s %5.0f%% %7.0f%% %8lld\n", text(row, "name"),
		       scaled_text(real(row, "packets_per_second"), 1000).text,
		       scaled_text(real(row, "bits_per_second"), 1000).text,
		       100 * real(row, "share"), 100 * real(row, "dropped_share"),
		       number(row, "samples"));
	}
}

static void print(json_t *report)
{
	if (number(report, "samples") == 0) {
		printf("no packet was sampled in the last %.1f s\n"
		       "  for light traffic, set a lower `rate` under [sflow]\n",
		       real(report, "seconds"));
		return;
	}
	printf("%s packets/s and %s bits/s arrived, by %lld samples of the last %.1f s\n",
	       scaled_text(real(report, "packets_per_second"), 1000).text,
	       scaled_text(real(report, "bits_per_second"), 1000).text, number(report, "samples"),
	       real(report, "seconds"));
	print_list(json_object_get(report, "sources"), "source");
	print_list(json_object_get(report, "destinations"), "destination");
	print_list(json_object_get(report, "ports"), "destination port");
	print_list(json_object_get(report, "source_ports"), "source port");
}

static int run(const struct invocation *invocation)
{
	struct control_request request = {.command = "talkers",
	                                  .arguments = client_flags(invocation)};

	return client_show(invocation, request, print);
}

const struct subcommand talkers_command = {
	.name = "talkers",
	.summary = "show the busiest sources, destinations and ports, from samples",
	.flags = {{"limit", 'n', "N", "at most this many of each, up to 1000 (default: 10)"}},
	.run = run,
};
