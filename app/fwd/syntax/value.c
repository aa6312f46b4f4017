#include "syntax/value.h"

#include <arpa/inet.h>
#include <ctype.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "syntax/suggest.h"

#define HEX_DIGITS "0123456789abcdefABCDEF"

/* What the text after a number multiplies it by, or 0 if it is no known suffix. */
static uint64_t multiplier(const char *suffix, uint32_t kilo)
{
	suffix += strspn(suffix, " ");
	if (*suffix == '\0')
		return 1;
	if (strcasecmp(suffix, "k") == 0)
		return kilo;
	return strcmp(suffix, "M") == 0 ? kilo * kilo : 0;
}

int value_number(const char *name, const char *text, struct number_range range, uint32_t *number,
                 struct error *error)
{
	char *suffix;
	uint64_t value = strtoull(text, &suffix, strncasecmp(text, "0x", 2) == 0 ? 16 : 10);
	uint64_t scale = multiplier(suffix, range.kilo);

	if (!isdigit(text[0]) || scale == 0 || value > range.max || value * scale > range.max ||
	    value * scale < range.min)
		return error_set(error, EINVAL,
		                 "%s must be a whole number from %u to %u, not `%.64s`", name,
		                 range.min, range.max, text);
	*number = value * scale;
	return 0;
}

int value_choice(const char *name, const char *text, const char *const *choices,
                 struct error *error)
{
	struct suggestion suggestion;

	for (int i = 0; choices[i] != NULL; i++) {
		if (strcasecmp(text, choices[i]) == 0)
			return i;
	}
	suggestion = (struct suggestion){.word = text};
	for (int i = 0; choices[i] != NULL; i++)
		suggestion_offer(&suggestion, choices[i]);
	return error_set(error, EINVAL, "%s cannot be `%.64s`%s", name, text,
	                 suggestion_cure(&suggestion));
}

int value_next_choice(const char *name, const char **text, const char *const *choices,
                      struct error *error)
{
	size_t length = strcspn(*text, ", ");
	char word[64];

	snprintf(word, sizeof(word), "%.*s", (int)length, *text);
	*text += length;
	return value_choice(name, word, choices, error);
}

int value_switch(const char *name, const char *text, bool *is_on, struct error *error)
{
	static const char *const words[] = {"on", "off", "yes", "no", "true", "false", NULL};
	int choice = value_choice(name, text, words, error);

	*is_on = choice % 2 == 0;
	return choice < 0 ? choice : 0;
}

int value_mac(const char *text, uint8_t mac[MAC_BYTES], struct error *error)
{
	size_t group_bytes = strchr(text, '.') != NULL ? 2 : 1;
	const char *at = text;

	for (size_t i = 0; i < MAC_BYTES; i += group_bytes) {
		size_t digits = strspn(at, HEX_DIGITS);
		unsigned long group = strtoul(at, NULL, 16);
		bool last = i + group_bytes == MAC_BYTES;

		if (digits == 0 || digits > 2 * group_bytes ||
		    (last ? at[digits] != '\0' : strspn(at + digits, ":-.") != 1))
			return error_set(error, EINVAL,
			                 "`%.64s` is not a MAC address\n"
			                 "  write six bytes, as in 02:00:00:00:00:01",
			                 text);
		mac[i] = group >> 8;
		mac[i + group_bytes - 1] = group;
		at += digits + 1;
	}
	return 0;
}

int value_address(const char *text, struct ip_address *address, struct error *error)
{
	if (!ip_address_parse(text, address))
		return error_set(error, EINVAL, "`%.64s` is not an IPv4 or IPv6 address", text);
	return 0;
}

/* As `ip` does, reads 198.18/15 as 198.18.0.0/15. */
static bool parse_network(const char *text, size_t size, struct ip_address *address)
{
	char whole[INET6_ADDRSTRLEN + sizeof(".0.0.0")];

	if (size >= INET6_ADDRSTRLEN)
		return false;
	memcpy(whole, text, size);
	whole[size] = '\0';
	for (int missing = 0; missing < 4; missing++, size += 2) {
		if (missing > 0)
			memcpy(whole + size - 2, ".0", sizeof(".0"));
		if (ip_address_parse(whole, address))
			return missing == 0 || address->family == IPV4;
	}
	return false;
}

static int parse_length(const char *text, struct ip_prefix *prefix, struct error *error)
{
	struct number_range range = {.max = ip_bits(prefix->address.family)};
	uint32_t length = 0, mask;
	int result;

	if (prefix->address.family == IPV4 && inet_pton(AF_INET, text, &mask) == 1) {
		uint32_t host_bits = ~ntohl(mask);

		if ((host_bits & (host_bits + 1)) != 0)
			return error_set(error, EINVAL, "the netmask %s has gaps", text);
		prefix->length = __builtin_popcount(mask);
		return 0;
	}
	result = value_number("the prefix length", text, range, &length, error);
	prefix->length = length;
	return result;
}

int value_prefix(const char *text, struct ip_prefix *prefix, struct error *error)
{
	const char *slash = strchr(text, '/');

	if (slash == NULL) {
		int result = value_address(text, &prefix->address, error);

		prefix->length = ip_bits(prefix->address.family);
		return result;
	}
	if (!parse_network(text, slash - text, &prefix->address))
		return error_set(error, EINVAL, "`%.64s` is not an IPv4 or IPv6 prefix", text);
	return parse_length(slash + 1, prefix, error);
}

int value_interface(const char *text, char name[IFNAMSIZ], struct error *error)
{
	size_t length = strlen(text);
	bool valid = length > 0 && length < IFNAMSIZ && strcmp(text, ".") != 0 &&
	             strcmp(text, "..") != 0;

	for (size_t i = 0; valid && i < length; i++)
		valid = isgraph((unsigned char)text[i]) && strchr("/:%\"'", text[i]) == NULL;
	if (!valid)
		return error_set(
			error, EINVAL,
			"`%.64s` cannot be the name of an interface\n"
			"  use 1 to %d ASCII characters, without spaces, quotes, /, : or %%",
			text, IFNAMSIZ - 1);
	memset(name, 0, IFNAMSIZ);
	memcpy(name, text, length + 1);
	return 0;
}

static bool take_cpu(const char **text, unsigned long *cpu)
{
	char *end;

	*text += strspn(*text, " ");
	if (!isdigit(**text))
		return false;
	*cpu = strtoul(*text, &end, 10);
	*text = end + strspn(end, " ");
	return *cpu < CPU_SETSIZE;
}

static bool parse_cpus(const char *text, cpu_set_t *cpus)
{
	CPU_ZERO(cpus);
	while (*text != '\0') {
		unsigned long first, last;

		if (!take_cpu(&text, &first))
			return false;
		last = first;
		if (*text == '-') {
			text++;
			if (!take_cpu(&text, &last) || last < first)
				return false;
		}
		for (unsigned long cpu = first; cpu <= last; cpu++)
			CPU_SET(cpu, cpus);
		text += *text == ',';
	}
	return true;
}

int value_cpus(const char *text, cpu_set_t *cpus, struct error *error)
{
	if (!parse_cpus(text, cpus))
		return error_set(error, EINVAL,
		                 "`%.64s` is not a list of CPUs\n"
		                 "  give numbers under %d and rising ranges, as in 1,4-7",
		                 text, CPU_SETSIZE);
	return 0;
}
