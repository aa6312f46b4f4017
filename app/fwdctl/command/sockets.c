#include <stdio.h>

#include "answer.h"
#include "client.h"

static void print(json_t *listing)
{
	json_t *sockets = json_object_get(listing, "sockets"), *socket;
	size_t index;

	printf("%-12s %-12s %7s %7s %8s %8s %8s %6s  %-21s %s\n", "service", "state", "unread",
	       "unacked", "in", "out", "rtt ms", "resent", "local", "peer");
	json_array_foreach(sockets, index, socket) {
		printf("%-12s %-12s %7s %7s %8s %8s %8.2f %6lld  %-21s %s\n",
		       text(socket, "service"), text(socket, "state"),
		       scaled_text(real(socket, "unread_bytes"), 1024).text,
		       scaled_text(real(socket, "unacked_bytes"), 1024).text,
		       scaled_text(real(socket, "bytes_received"), 1024).text,
		       scaled_text(real(socket, "bytes_acked"), 1024).text,
		       1000 * real(socket, "rtt_seconds"), number(socket, "retransmissions"),
		       text(socket, "local"), text(socket, "peer"));
	}
	if (number(listing, "total") > (json_int_t)index)
		printf("%zu of %lld are shown; --limit shows more\n", index,
		       number(listing, "total"));
}

static int run(const struct invocation *invocation)
{
	struct control_request request = {.command = "sockets",
	                                  .arguments = client_flags(invocation)};

	return client_show(invocation, request, print);
}

const struct subcommand sockets_command = {
	.name = "sockets",
	.summary = "list the TCP connections to fwd's own services",
	.flags = {{"service", 's', "SERVICE", "only those of one service"},
                  {"limit", 'n', "N", "at most this many, up to 20000 (default: 1000)"}},
	.run = run,
};
