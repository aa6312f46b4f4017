#include <stdio.h>

#include "answer.h"
#include "client.h"

static void print_ports(json_t *ports)
{
	json_t *port;
	size_t index;

	printf("%-15s %-4s %14s %11s %14s %11s %11s %11s\n", "port", "link", "received",
	       "from Linux", "sent", "punted", "dropped", "missed");
	json_array_foreach(ports, index, port) {
		printf("%-15s %-4s %14lld %11lld %14lld %11lld %11lld %11lld\n", text(port, "name"),
		       truth(port, "link") ? "up" : "down", number(port, "received"),
		       number(port, "from_linux"), number(port, "sent"), number(port, "punted"),
		       number(port, "dropped"), number(port, "missed"));
	}
}

static void print_reasons(json_t *ports, const char *key, const char *heading)
{
	bool headed = false;
	const char *reason;
	json_t *port, *count;
	size_t index;

	json_array_foreach(ports, index, port) {
		json_object_foreach(json_object_get(port, key), reason, count) {
			if (json_integer_value(count) == 0)
				continue;
			if (!headed)
				printf("\n%s\n", heading);
			headed = true;
			printf("  %-13s %-20s %14lld\n", text(port, "name"), reason,
			       json_integer_value(count));
		}
	}
}

static void print_services(json_t *services)
{
	json_t *service;
	size_t index;

	json_array_foreach(services, index, service) {
		printf("service %s: %s over %s, %lld open of %lld accepted, %sB in, %sB out\n",
		       text(service, "name"), text(service, "type"), text(service, "protocol"),
		       number(service, "connections"), number(service, "accepted"),
		       scaled_text(real(service, "bytes_received"), 1024).text,
		       scaled_text(real(service, "bytes_acked"), 1024).text);
	}
}

static void print_worker(size_t index, json_t *worker)
{
	json_t *count;
	size_t bucket;

	printf("worker %zu: CPU %lld, %lld receive queues, %lld packets; lately %.0f%% busy, %.0f cycles a packet\n",
	       index, number(worker, "cpu"), number(worker, "rx_queues"),
	       number(worker, "received"), 100 * real(worker, "load"),
	       real(worker, "cycles_per_packet"));
	printf("  visits that hit the quota: %lld; bursts by size:", number(worker, "quota_hits"));
	json_array_foreach(json_object_get(worker, "bursts"), bucket, count) {
		if (json_integer_value(count) != 0)
			printf("  %d%s: %lld", 1 << bucket, bucket > 0 ? "+" : "",
			       json_integer_value(count));
	}
	putchar('\n');
}

/* Reasons that never happened are left out. */
static void print_stats(json_t *stats)
{
	json_t *ports = json_object_get(stats, "ports"), *tables = json_object_get(stats, "tables");
	json_t *mbufs = json_object_get(stats, "mbufs"), *worker, *notice;
	size_t index;

	printf("fwd %s, up %.0f s, %s variant, %s hugepages\n\n", text(stats, "version"),
	       real(stats, "uptime_seconds"), text(stats, "variant"),
	       truth(stats, "hugepages") ? "with" : "without");
	if (json_object_get(stats, "mark_seconds") != NULL)
		printf("counted in the %.0f s since the mark\n\n", real(stats, "mark_seconds"));
	print_ports(ports);
	print_reasons(ports, "punts", "punted to Linux");
	print_reasons(ports, "drops", "dropped");
	putchar('\n');
	json_array_foreach(json_object_get(stats, "workers"), index, worker) {
		print_worker(index, worker);
	}
	print_services(json_object_get(stats, "services"));
	printf("tables: %lld IPv4 and %lld IPv6 routes, %lld neighbours, %lld next hops\n",
	       number(tables, "ipv4_routes"), number(tables, "ipv6_routes"),
	       number(tables, "neighbors"), number(tables, "next_hops"));
	printf("firewall: %s\n", firewall_text(json_object_get(stats, "firewall")).text);
	if (truth(json_object_get(stats, "flows"), "tracking"))
		printf("flows: %s\n", flows_text(json_object_get(stats, "flows")).text);
	printf("mbufs: %lld of %lld in use\n", number(mbufs, "in_use"), number(mbufs, "total"));
	printf("polling: %s\n", polling_text(json_object_get(stats, "polling")).text);
	json_array_foreach(json_object_get(stats, "notices"), index, notice) {
		puts(json_string_value(notice) ?: "");
	}
	printf("diagnosis: %s\n", text(json_object_get(stats, "diagnosis"), "text"));
}

static int run(const struct invocation *invocation)
{
	struct control_request request = {.command = "stats",
	                                  .arguments = client_flags(invocation)};

	return client_show(invocation, request, print_stats);
}

static int run_mark(const struct invocation *invocation)
{
	return client_show(invocation, (struct control_request){.command = "mark"}, NULL);
}

const struct subcommand stats_command = {
	.name = "stats",
	.summary = "show counters, reasons, load, and what limits forwarding",
	.flags = {{"since-mark", 'm', NULL, "count from the last `fwdctl mark`"}},
	.run = run,
};

const struct subcommand mark_command = {
	.name = "mark",
	.summary = "note the counters, for --since-mark; it resets none",
	.run = run_mark,
};
