#include <stdio.h>
#include <string.h>

#include "answer.h"
#include "client.h"
#include "listing.h"

static void print_rule_and_flow(json_t *answer)
{
	json_t *rule = json_object_get(answer, "rule"), *flow = json_object_get(answer, "flow");
	json_t *translation = json_object_get(answer, "translation");

	if (json_is_object(rule))
		printf("firewall: %s, by %s\n", text(rule, "action"), text(rule, "name"));
	if (json_is_object(flow)) {
		printf("flow, in its %s direction: ", text(flow, "direction"));
		print_flow(flow);
	}
	if (json_is_object(translation)) {
		fputs("translated to: ", stdout);
		print_tuple(translation);
		putchar('\n');
	}
}

static void print_ip_rule(json_t *rule)
{
	if (!json_is_object(rule))
		return;
	printf("ip rule: priority %lld", number(rule, "priority"));
	if (number(rule, "table") != 0)
		printf(", table %lld", number(rule, "table"));
	if (*text(rule, "vrf") != '\0')
		printf(" of VRF %s", text(rule, "vrf"));
	putchar('\n');
}

static void print(json_t *answer)
{
	const char *action = text(answer, "action");
	json_t *route = json_object_get(answer, "route");

	printf("%s from %s, arriving on %s\n", text(answer, "address"), text(answer, "from"),
	       text(answer, "in"));
	if (strcmp(action, "forward") == 0)
		printf("is forwarded on the fast path, out of %s to %s\n", text(answer, "out"),
		       text(answer, "mac"));
	else if (strcmp(action, "consume") == 0)
		printf("is taken by the service %s\n", text(answer, "service"));
	else
		printf("is %s as %s: %s\n",
		       strcmp(action, "drop") == 0 ? "dropped" : "punted to Linux",
		       text(answer, "reason"), text(answer, "meaning"));
	if (*text(answer, "unserved") != '\0')
		printf("and is kept from the service %s\n", text(answer, "unserved"));
	if (*text(answer, "cause") != '\0')
		printf("because %s\n", text(answer, "cause"));
	print_ip_rule(json_object_get(answer, "ip_rule"));
	fputs("route: ", stdout);
	if (json_is_object(route))
		print_route(route);
	else
		puts("none");
	print_rule_and_flow(answer);
}

static int run(const struct invocation *invocation)
{
	json_t *arguments = client_flags(invocation);

	json_object_set_new(arguments, "address", client_word(invocation->words[0]));
	return client_show(invocation,
	                   (struct control_request){.command = "route get", .arguments = arguments},
	                   print);
}

const struct subcommand route_get_command = {
	.name = "route get",
	.words = "ADDRESS",
	.words_min = 1,
	.words_max = 1,
	.summary = "tell what the fast path would do with a packet, and why",
	.flags = {{"from", 0, "ADDRESS", "its source (default: one that nobody has)"},
                  {"in", 'i', "PORT", "the interface where it arrives (default: by the source)"},
                  {"vrf", 0, "NAME", "it arrives by an interface of this VRF"},
                  {"mark", 0, "N", "its mark, before the firewall sets any (default: 0)"},
                  {"protocol", 0, "PROTOCOL", "tcp, udp, icmp or a number (default: tcp)"},
                  {"sport", 0, "N", "its source port (default: 49152)"},
                  {"dport", 0, "N", "its destination port (default: 9)"},
                  {"flags", 0, "FLAGS",
                   "TCP's, as in syn,ack (default: syn, or ack for a known flow)"},
                  {"icmp-type", 0, "N", "its ICMP type (default: an echo request)"},
                  {"icmp-code", 0, "N", "its ICMP code (default: 0)"},
                  {"icmp-id", 0, "N", "an echo's identifier (default: 0)"},
                  {"dscp", 0, "N", "its DSCP (default: 0)"},
                  {"size", 0, "BYTES",
                   "of the IP packet, which may not be fragmented (default: 60)"},
                  {"ttl", 0, "N", "its TTL or hop limit (default: 64)"}},
	.example = "198.19.0.7 --from 198.18.0.2 --size 1500",
	.run = run,
};
