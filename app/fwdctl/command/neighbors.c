#include <stdio.h>

#include "answer.h"
#include "listing.h"

static void print(json_t *neighbor)
{
	printf("%s dev %s", text(neighbor, "address"), text(neighbor, "interface"));
	if (*text(neighbor, "mac") != '\0')
		printf(" lladdr %s", text(neighbor, "mac"));
	printf(" [%s]\n", text(neighbor, "state"));
}

static int run(const struct invocation *invocation)
{
	return listing_show(invocation, print);
}

const struct command neighbors_command = {
	.name = "neighbors",
	.words = "[PREFIX]",
	.words_max = 1,
	.summary = "list the neighbours and gateways, or those inside a prefix",
	.flags = {{"ipv4", '4', NULL, "only IPv4"}, {"ipv6", '6', NULL, "only IPv6"}},
	.run = run,
};
