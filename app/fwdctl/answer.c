#include "answer.h"

#include <stdio.h>

static void print_with(const json_t *value, size_t flags)
{
	json_dumpf(value, stdout, flags | JSON_REAL_PRECISION(13));
	putchar('\n');
}

void print_json(const json_t *value)
{
	print_with(value, JSON_INDENT(2));
}

void print_json_line(const json_t *value)
{
	print_with(value, 0);
}

struct short_text scaled_text(double value, double kilo)
{
	static const char *const suffixes[] = {"", "K", "M", "G", "T", "P", "E"};
	struct short_text phrase;
	unsigned step = 0;

	for (; value >= 999.5 && step < 6; step++)
		value /= kilo;
	snprintf(phrase.text, sizeof(phrase.text), "%.*f%s", step > 0 && value < 99.95, value,
	         suffixes[step]);
	return phrase;
}

struct short_text polling_text(const json_t *polling)
{
	char quota[24] = "as the descriptors";
	struct short_text phrase;

	if (number(polling, "quota") != 0)
		snprintf(quota, sizeof(quota), "%lld", number(polling, "quota"));
	snprintf(phrase.text, sizeof(phrase.text), "burst %lld, hz %lld, quota %s, idle %s",
	         number(polling, "burst"), number(polling, "hz"), quota, text(polling, "idle"));
	return phrase;
}

struct short_text firewall_text(const json_t *status)
{
	struct short_text phrase;

	snprintf(phrase.text, sizeof(phrase.text),
	         "%lld rules, %lld of them slow; %lld sets with %lld elements",
	         number(status, "rules"), number(status, "slow_rules"), number(status, "sets"),
	         number(status, "elements"));
	return phrase;
}

struct short_text flows_text(const json_t *flows)
{
	struct short_text phrase;

	snprintf(phrase.text, sizeof(phrase.text),
	         "%lld of at most %lld; %.0f added and %.0f removed a second",
	         number(flows, "count"), number(flows, "limit"), real(flows, "added_rate"),
	         real(flows, "removed_rate"));
	return phrase;
}
