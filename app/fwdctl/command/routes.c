#include "listing.h"

static int run(const struct invocation *invocation)
{
	return listing_show(invocation, print_route);
}

const struct command routes_command = {
	.name = "routes",
	.words = "[PREFIX]",
	.words_max = 1,
	.summary = "list the routes that fwd has from Linux, or those inside a prefix",
	.flags = {{"ipv4", '4', NULL, "only IPv4"}, {"ipv6", '6', NULL, "only IPv6"}},
	.example = "198.19.0.0/16",
	.run = run,
};
