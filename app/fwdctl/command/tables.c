/* `routes`, `neighbors` and `flows`. */
#include <stdio.h>

#include "answer.h"
#include "listing.h"

static void print_neighbor(json_t *neighbor)
{
	printf("%s dev %s", text(neighbor, "address"), text(neighbor, "interface"));
	if (*text(neighbor, "mac") != '\0')
		printf(" lladdr %s", text(neighbor, "mac"));
	printf(" [%s]\n", text(neighbor, "state"));
}

static int run_neighbors(const struct invocation *invocation)
{
	return listing_show(invocation, print_neighbor);
}

const struct subcommand neighbors_command = {
	.name = "neighbors",
	.words = "[PREFIX]",
	.words_max = 1,
	.summary = "list the neighbours and gateways, or those inside a prefix",
	.flags = {{"ipv4", '4', NULL, "only IPv4"}, {"ipv6", '6', NULL, "only IPv6"}},
	.run = run_neighbors,
};

static int run_routes(const struct invocation *invocation)
{
	return listing_show(invocation, print_route);
}

const struct subcommand routes_command = {
	.name = "routes",
	.words = "[PREFIX]",
	.words_max = 1,
	.summary = "list the routes that fwd has from Linux, or those inside a prefix",
	.flags = {{"ipv4", '4', NULL, "only IPv4"},
                  {"ipv6", '6', NULL, "only IPv6"},
                  {"table", 't', "TABLE",
                   "a number, local, default or all (default: main, with local)"},
                  {"vrf", 0, "NAME", "the table of this VRF"}},
	.example = "198.19.0.0/16",
	.run = run_routes,
};

static int run_flows(const struct invocation *invocation)
{
	return listing_show(invocation, print_flow);
}

const struct subcommand flows_command = {
	.name = "flows",
	.words = "[PREFIX]",
	.words_max = 1,
	.summary = "list the connections that fwd has from conntrack, with their translation",
	.flags = {{"ipv4", '4', NULL, "only IPv4"},
                  {"ipv6", '6', NULL, "only IPv6"},
                  {"protocol", 'p', "PROTOCOL", "only tcp, udp or icmp"},
                  {"port", 0, "N", "only those with this port at either end"},
                  {"nat", 0, NULL, "only those that are translated"}},
	.example = "198.18.0.20 --protocol tcp --port 443",
	.run = run_flows,
};
