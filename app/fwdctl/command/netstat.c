/* The columns, widths and letters are those of FreeBSD's netstat -i and netstat -w. */
#include <stdio.h>
#include <string.h>

#include "answer.h"
#include "client.h"
#include "quantity.h"
#include "ticker.h"

enum {
	INTERFACE,
	WAIT,
	COUNT,
	DROPS,
	HUMAN,
	ALL
};

enum {
	LINES_PER_HEADING = 21
};

enum column {
	IN_PACKETS,
	IN_ERRORS,
	IN_DROPS,
	IN_BYTES,
	OUT_PACKETS,
	OUT_ERRORS,
	OUT_BYTES,
	COLLISIONS,
	OUT_DROPS,
	COLUMNS
};

static const struct {
	const char *heading, *field;
	int width;
} columns[COLUMNS] = {
	{"packets", "received_packets", 10}, {"errs", "received_errors", 5},
	{"idrops", "received_drops", 5},     {"bytes", "received_bytes", 10},
	{"packets", "sent_packets", 10},     {"errs", "sent_errors", 5},
	{"bytes", "sent_bytes", 10},         {"colls", "collisions", 5},
	{"drops", "sent_drops", 5},
};

struct row {
	json_int_t counts[COLUMNS];
};

/* Adds what a port has counted since `before`, which is NULL for the start. */
static void add_port(struct row *row, const json_t *before, const json_t *port)
{
	json_int_t tx_full =
		growth(json_object_get(before, "drops"), json_object_get(port, "drops"), "tx_full");

	row->counts[IN_PACKETS] += growth(before, port, "received");
	row->counts[IN_ERRORS] += growth(before, port, "rx_errors");
	row->counts[IN_DROPS] +=
		growth(before, port, "missed") + growth(before, port, "dropped") - tx_full;
	row->counts[IN_BYTES] += growth(before, port, "rx_bytes");
	row->counts[OUT_PACKETS] += growth(before, port, "sent");
	row->counts[OUT_ERRORS] += growth(before, port, "tx_errors");
	row->counts[OUT_BYTES] += growth(before, port, "tx_bytes");
	row->counts[OUT_DROPS] += tx_full;
}

static bool is_wanted(const struct invocation *invocation, const json_t *port)
{
	const char *name = invocation->values[INTERFACE];

	return name == NULL || strcmp(name, text(port, "name")) == 0;
}

static json_t *with_row(json_t *object, const struct row *row)
{
	for (int column = 0; column < COLUMNS; column++)
		json_object_set_new(object, columns[column].field,
		                    json_integer(row->counts[column]));
	return object;
}

static void print_count(const struct invocation *invocation, int width, json_int_t count)
{
	if (invocation->values[HUMAN] != NULL)
		printf("%*s", width, scaled_text(count, 1024).text);
	else
		printf("%*lld", width, count);
}

static void print_total(const struct invocation *invocation, size_t index, const json_t *port,
                        const struct row *row)
{
	static const enum column shown[] = {IN_PACKETS, IN_ERRORS,  IN_DROPS, OUT_PACKETS,
	                                    OUT_ERRORS, COLLISIONS, OUT_DROPS};
	size_t count = sizeof(shown) / sizeof(*shown) - (invocation->values[DROPS] == NULL);
	char name[32], network[32];

	snprintf(name, sizeof(name), "%s%s", text(port, "name"), truth(port, "link") ? "" : "*");
	snprintf(network, sizeof(network), "<Link#%zu>", index + 1);
	printf("%-7s %5lld %-13s %-17s", name, number(port, "mtu"), network, text(port, "mac"));
	for (size_t i = 0; i < count; i++) {
		putchar(' ');
		print_count(invocation, shown[i] == IN_PACKETS || shown[i] == OUT_PACKETS ? 12 : 5,
		            row->counts[shown[i]]);
	}
	putchar('\n');
}

static void print_totals(const struct invocation *invocation, json_t *ports)
{
	json_t *list = json_array(), *port;
	size_t index;

	if (!invocation->json)
		printf("%-7s %5s %-13s %-17s %12s %5s %5s %12s %5s %5s%s\n", "Name", "Mtu",
		       "Network", "Address", "Ipkts", "Ierrs", "Idrop", "Opkts", "Oerrs", "Coll",
		       invocation->values[DROPS] != NULL ? "  Drop" : "");
	json_array_foreach(ports, index, port) {
		struct row row = {0};

		if (!is_wanted(invocation, port))
			continue;
		add_port(&row, NULL, port);
		if (invocation->json)
			json_array_append_new(
				list,
				with_row(json_pack("{s:s}", "name", text(port, "name")), &row));
		else
			print_total(invocation, index, port, &row);
	}
	if (invocation->json)
		print_json(list);
	json_decref(list);
}

static void print_interval(const struct invocation *invocation, const struct row *row,
                           uint64_t line)
{
	int count = COLUMNS - (invocation->values[DROPS] == NULL);

	if (line % LINES_PER_HEADING == 0) {
		printf("%17s %14s %16s\n", "input", invocation->values[INTERFACE] ?: "(Total)",
		       "output");
		for (int column = 0; column < count; column++)
			printf("%*s%c", columns[column].width, columns[column].heading,
			       column + 1 < count ? ' ' : '\n');
	}
	for (int column = 0; column < count; column++) {
		print_count(invocation, columns[column].width, row->counts[column]);
		putchar(column + 1 < count ? ' ' : '\n');
	}
}

static void report_interval(const struct invocation *invocation, json_t *before, json_t *after,
                            uint64_t line)
{
	double seconds = real(after, "uptime_seconds") - real(before, "uptime_seconds");
	json_t *port, *object;
	struct row row = {0};
	size_t index;

	/* Count from zero if fwd has restarted. */
	if (seconds < 0) {
		before = NULL;
		seconds = real(after, "uptime_seconds");
	}
	json_array_foreach(json_object_get(after, "ports"), index, port) {
		if (is_wanted(invocation, port))
			add_port(&row, json_array_get(json_object_get(before, "ports"), index),
			         port);
	}
	if (!invocation->json) {
		print_interval(invocation, &row, line);
		return;
	}
	object =
		json_pack("{s:s?, s:f}", "name", invocation->values[INTERFACE], "seconds", seconds);
	print_json_line(with_row(object, &row));
	json_decref(object);
}

/* Takes over `stats`. */
static int follow(const struct invocation *invocation, json_t *stats, double seconds,
                  uint64_t count)
{
	struct ticker ticker = ticker_every(seconds);

	for (uint64_t line = 0; line < count && stats != NULL && fflush(stdout) == 0; line++) {
		json_t *before = stats;

		ticker_wait(&ticker);
		stats = client_ask(invocation, (struct control_request){.command = "stats"});
		if (stats != NULL)
			report_interval(invocation, before, stats, line);
		json_decref(before);
	}
	if (stats == NULL)
		return EXIT_FAILURE;
	json_decref(stats);
	return EXIT_SUCCESS;
}

static bool has_wanted_port(const struct invocation *invocation, json_t *ports)
{
	json_t *port;
	size_t index;

	json_array_foreach(ports, index, port) {
		if (is_wanted(invocation, port))
			return true;
	}
	return false;
}

static int run(const struct invocation *invocation)
{
	double seconds = invocation->values[COUNT] != NULL ? 1 : 0;
	uint64_t count = UINT64_MAX;
	int status = flag_seconds(invocation, WAIT, &seconds)
	                     ?: flag_count(invocation, COUNT, 1000, &count);
	json_t *stats;

	if (status != 0)
		return status;
	stats = client_ask(invocation, (struct control_request){.command = "stats"});
	if (stats == NULL)
		return EXIT_FAILURE;
	if (!has_wanted_port(invocation, json_object_get(stats, "ports")))
		status = fail("there is no port `%s`\n  fwdctl ports lists them",
		              invocation->values[INTERFACE]);
	else if (seconds > 0)
		status = follow(invocation, json_incref(stats), seconds, count);
	else
		print_totals(invocation, json_object_get(stats, "ports"));
	json_decref(stats);
	return status;
}

const struct subcommand netstat_command = {
	.name = "netstat",
	.summary = "count packets, errors and drops, in FreeBSD's columns",
	.flags =
		{
			[INTERFACE] = {"interface", 'I', "PORT", "only this port"},
			[WAIT] = {"wait", 'w', "SECONDS", "print a line for each such interval"},
			[COUNT] = {"count", 'q', "N", "stop after N lines"},
			[DROPS] = {"drops", 'd', NULL, "add a column for a full transmit ring"},
			[HUMAN] = {"human", 'h', NULL, "write 1.5M for 1572864"},
			[ALL] = {"interfaces", 'i', NULL,
                                 "a line for each port, as without --wait anyway"},
		},
	.example = "-I em0 -w 1",
	.run = run,
};
