#include <stdio.h>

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
