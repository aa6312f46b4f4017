#include <stdio.h>
#include <string.h>

#include "answer.h"
#include "client.h"

static struct short_text rings_text(const json_t *port, const char *queues, const char *descriptors)
{
	struct short_text phrase;

	snprintf(phrase.text, sizeof(phrase.text), "%lld x %lld", number(port, queues),
	         number(port, descriptors));
	return phrase;
}

static const char *path_text(const json_t *port)
{
	static const char *const paths[] = {"fast", "IPv6 fast", "IPv4 fast", "Linux"};
	const json_t *causes = json_object_get(port, "slow_path");
	unsigned slow = (*text(causes, "ipv4") != '\0') + 2 * (*text(causes, "ipv6") != '\0');

	if (slow == 0 && *text(port, "bond") != '\0')
		return "by bond";
	return slow == 0 && *text(port, "slow_egress") != '\0' ? "fast in" : paths[slow];
}

static void print(json_t *ports)
{
	json_t *port;
	size_t index;

	printf("%-15s %-4s %5s  %-17s  %-9s  %-9s  %-9s  %-14s %s\n", "port", "link", "mtu", "mac",
	       "rx rings", "tx rings", "transit", "driver", "device");
	json_array_foreach(ports, index, port) {
		const json_t *xdp = json_object_get(port, "xdp");

		printf("%-15s %-4s %5lld  %-17s  %-9s  %-9s  %-9s  %-14s %s", text(port, "name"),
		       truth(port, "link") ? "up" : "down", number(port, "mtu"), text(port, "mac"),
		       rings_text(port, "rx_queues", "rx_descriptors").text,
		       rings_text(port, "tx_queues", "tx_descriptors").text, path_text(port),
		       text(port, "driver"), text(port, "device"));
		printf(json_is_object(xdp) ? " (%s)\n" : "\n", text(xdp, "mode"));
	}
}

static void print_bond(const json_t *bond)
{
	json_t *member;
	size_t index;

	printf("%s", text(bond, "mode"));
	if (strcmp(text(bond, "mode"), "active-backup") != 0)
		printf(", %s", text(bond, "hash_policy"));
	json_array_foreach(json_object_get(bond, "members"), index, member)
		printf("%s%s %s", index == 0 ? ": " : ", ", text(member, "port"),
		       text(member, "state"));
}

static void print_vlan(const json_t *vlan)
{
	printf("VLAN %lld on %s", number(vlan, "id"), text(vlan, "port"));
}

static void print_macvlan(const json_t *macvlan)
{
	printf("macvlan on %s", text(macvlan, "lower"));
}

/* The bonds, VLANs and macvlans, if there are any. */
static void print_stacked(const json_t *stats)
{
	static const struct {
		const char *key;
		void (*describe)(const json_t *interface);
	} kinds[] = {{"bonds", print_bond}, {"vlans", print_vlan}, {"macvlans", print_macvlan}};
	size_t index, printed = 0;
	json_t *interface;

	for (size_t kind = 0; kind < sizeof(kinds) / sizeof(*kinds); kind++) {
		json_array_foreach(json_object_get(stats, kinds[kind].key), index, interface) {
			if (printed++ == 0)
				printf("\n%-15s %-4s %5s  %-17s  %-9s  %s\n", "interface", "link",
				       "mtu", "mac", "transit", "kind");
			printf("%-15s %-4s %5lld  %-17s  %-9s  ", text(interface, "name"),
			       truth(interface, "link") ? "up" : "down", number(interface, "mtu"),
			       text(interface, "mac"), path_text(interface));
			kinds[kind].describe(interface);
			putchar('\n');
		}
	}
}

static void print_vrfs(json_t *vrfs)
{
	size_t index, nth;
	json_t *vrf, *name;

	json_array_foreach(vrfs, index, vrf) {
		if (index == 0)
			printf("\n%-15s %-4s %10s  %s\n", "vrf", "link", "table", "interfaces");
		printf("%-15s %-4s %10lld", text(vrf, "name"), truth(vrf, "link") ? "up" : "down",
		       number(vrf, "table"));
		json_array_foreach(json_object_get(vrf, "interfaces"), nth, name)
			printf("%s%s", nth == 0 ? "  " : " ", json_string_value(name));
		putchar('\n');
	}
}

static void print_notices(json_t *notices)
{
	json_t *notice;
	size_t index;

	json_array_foreach(notices, index, notice) {
		printf("%s%s\n", index == 0 ? "\n" : "", json_string_value(notice));
	}
}

static int run(const struct invocation *invocation)
{
	json_t *stats = client_ask(invocation, (struct control_request){.command = "stats"});

	if (stats == NULL)
		return EXIT_FAILURE;
	if (invocation->json) {
		print_json(json_object_get(stats, "ports"));
	} else {
		print(json_object_get(stats, "ports"));
		print_stacked(stats);
		print_vrfs(json_object_get(stats, "vrfs"));
		print_notices(json_object_get(stats, "notices"));
	}
	json_decref(stats);
	return EXIT_SUCCESS;
}

const struct subcommand ports_command = {
	.name = "ports",
	.summary = "show each port's link, device and rings",
	.run = run,
};
