/* xstats and optics: what only a port's driver can tell. */
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "answer.h"
#include "client.h"

enum {
	FLAG_ALL
};

static struct control_request request_for_port(const struct invocation *invocation)
{
	json_t *arguments = client_flags(invocation);

	json_object_set_new(arguments, "port", client_word(invocation->words[0]));
	return (struct control_request){.command = invocation->command->name,
	                                .arguments = arguments};
}

static void print_xstats(json_t *answer, bool with_zeros)
{
	json_t *counters = json_object_get(answer, "counters"), *count;
	size_t zeros = 0;
	const char *name;

	printf("%s, %s", text(answer, "port"), text(answer, "driver"));
	if (json_object_get(answer, "mark_seconds") != NULL)
		printf(", in the %.0f s since the mark", real(answer, "mark_seconds"));
	putchar('\n');
	json_object_foreach(counters, name, count) {
		if (with_zeros || json_integer_value(count) != 0)
			printf("  %-44s %18lld\n", name, json_integer_value(count));
		else
			zeros++;
	}
	if (zeros > 0)
		printf("counters at zero, which --all shows: %zu\n", zeros);
}

static void print_all_xstats(json_t *answer)
{
	print_xstats(answer, true);
}

static void print_nonzero_xstats(json_t *answer)
{
	print_xstats(answer, false);
}

static int run_xstats(const struct invocation *invocation)
{
	return client_show(invocation, request_for_port(invocation),
	                   invocation->values[FLAG_ALL] != NULL ? print_all_xstats
	                                                        : print_nonzero_xstats);
}

static const struct quantity {
	const char *key, *name, *unit;
} quantities[] = {
	{"rx_power_milliwatts", "receive power", "dBm"},
	{"tx_power_milliwatts", "transmit power", "dBm"},
	{"bias_milliamperes", "laser bias", "mA"},
	{"temperature_celsius", "temperature", "C"},
	{"voltage_volts", "voltage", "V"},
};

/* A transceiver's smallest step is 0.0001 mW, so no light at all reads as -40 dBm. */
static double in_unit(const struct quantity *quantity, double value)
{
	return strcmp(quantity->unit, "dBm") == 0 ? 10 * log10(fmax(value, 0.0001)) : value;
}

static void print_reading(const struct quantity *quantity, const json_t *sensor, size_t lane)
{
	static const char *const columns[] = {"low_alarm", "low_warning", "high_warning",
	                                      "high_alarm"};
	const json_t *readings = json_object_get(sensor, "readings");
	const json_t *reading = json_array_get(readings, lane);
	const json_t *limits = json_object_get(sensor, "limits");
	char name[40];

	snprintf(name, sizeof(name), json_array_size(readings) > 1 ? "%s, lane %zu" : "%s",
	         quantity->name, lane + 1);
	printf("%-22s %8.2f %-3s", name, in_unit(quantity, real(reading, "value")), quantity->unit);
	if (json_is_object(limits)) {
		for (size_t i = 0; i < sizeof(columns) / sizeof(*columns); i++)
			printf(" %10.2f", in_unit(quantity, real(limits, columns[i])));
		printf("  %s", text(reading, "state"));
	}
	putchar('\n');
}

static void print_optics(json_t *answer)
{
	size_t rows = 0;

	printf("%s: %s, %s %s, serial %s", text(answer, "port"), text(answer, "form"),
	       text(answer, "vendor"), text(answer, "part"), text(answer, "serial"));
	if (real(answer, "nanometers") > 0)
		printf(", %g nm", real(answer, "nanometers"));
	putchar('\n');
	for (size_t i = 0; i < sizeof(quantities) / sizeof(*quantities); i++) {
		const json_t *sensor = json_object_get(answer, quantities[i].key);

		for (size_t lane = 0; lane < json_array_size(json_object_get(sensor, "readings"));
		     lane++) {
			if (rows++ == 0)
				printf("\n%31s %14s %10s %10s %10s\n", "now", "low alarm",
				       "low warn", "high warn", "high alarm");
			print_reading(&quantities[i], sensor, lane);
		}
	}
	if (rows == 0)
		puts("it measures nothing");
}

static int run_optics(const struct invocation *invocation)
{
	return client_show(invocation, request_for_port(invocation), print_optics);
}

const struct subcommand xstats_command = {
	.name = "xstats",
	.words = "PORT",
	.words_min = 1,
	.words_max = 1,
	.summary = "show all that a port's driver counts, like ethtool -S",
	.flags = {[FLAG_ALL] = {"all", 'a', NULL, "also the counters that are zero"},
                  {"since-mark", 'm', NULL, "count from the last `fwdctl mark`"}},
	.run = run_xstats,
};

const struct subcommand optics_command = {
	.name = "optics",
	.words = "PORT",
	.words_min = 1,
	.words_max = 1,
	.summary = "show a port's transceiver and its light levels, like ethtool -m",
	.run = run_optics,
};
