#include "router/notices.h"

#include <stdio.h>

#include "fwd/base/ip.h"

enum {
	NAMES_SHOWN = 4
};

static const char *const family_keys[IP_FAMILIES] = {"ipv4", "ipv6"};

/* The parts of an interface's transit that each have a cause of their own. */
static const struct transit_part {
	const char *key, *family, *name;
} parts[] = {
	{"slow_path", "ipv4", "IPv4 transit"},
	{"slow_path", "ipv6", "IPv6 transit"},
	{"slow_egress", NULL, "outgoing transit"},
};

/* `causes` gets an array of interfaces' names under each cause. */
static void gather(json_t *causes, const json_t *interfaces, const struct transit_part *part)
{
	json_t *interface;
	size_t index;

	json_array_foreach(interfaces, index, interface) {
		const json_t *value = json_object_get(interface, part->key);
		const char *cause = json_string_value(
			part->family != NULL ? json_object_get(value, part->family) : value);

		if (cause == NULL)
			continue;
		if (json_object_get(causes, cause) == NULL)
			json_object_set_new(causes, cause, json_array());
		json_array_append(json_object_get(causes, cause),
		                  json_object_get(interface, "name"));
	}
}

static json_t *slow_path_notice(const json_t *names, const struct transit_part *part,
                                const char *cause)
{
	size_t count = json_array_size(names);
	char list[128];
	int length = 0;

	for (size_t i = 0; i < count && i < NAMES_SHOWN; i++)
		length += sprintf(list + length, "%s%.16s", i > 0 ? ", " : "",
		                  json_string_value(json_array_get(names, i)));
	if (count > NAMES_SHOWN)
		length += sprintf(list + length, " and %zu more", count - NAMES_SHOWN);
	return json_sprintf("%.*s: %s is left to Linux, because %s", length, list, part->name,
	                    cause);
}

json_t *notices_of(const json_t *snapshot)
{
	json_t *notices = json_array();

	for (size_t i = 0; i < sizeof(parts) / sizeof(*parts); i++) {
		json_t *causes = json_object(), *names;
		const char *cause;

		gather(causes, json_object_get(snapshot, "ports"), &parts[i]);
		gather(causes, json_object_get(snapshot, "vlans"), &parts[i]);
		json_object_foreach(causes, cause, names) {
			json_array_append_new(notices, slow_path_notice(names, &parts[i], cause));
		}
		json_decref(causes);
	}
	for (int family = 0; family < IP_FAMILIES; family++) {
		const char *bypassed = json_string_value(json_object_get(
			json_object_get(snapshot, "bypassed"), family_keys[family]));

		if (bypassed != NULL)
			json_array_append_new(
				notices,
				json_sprintf(
					"%s, and %s on the fast path bypasses that, as configured",
					bypassed, ip_family_name(family)));
	}
	return notices;
}
