#include "notices.h"

#include <stdio.h>

#include "fwd/ip.h"

enum {
	NAMES_SHOWN = 4
};

static const char *const family_keys[IP_FAMILIES] = {"ipv4", "ipv6"};

/* `causes` gets an array of interfaces' names under each cause. */
static void gather(json_t *causes, const json_t *interfaces, enum ip_family family)
{
	json_t *interface;
	size_t index;

	json_array_foreach(interfaces, index, interface) {
		const char *cause = json_string_value(json_object_get(
			json_object_get(interface, "slow_path"), family_keys[family]));

		if (cause == NULL)
			continue;
		if (json_object_get(causes, cause) == NULL)
			json_object_set_new(causes, cause, json_array());
		json_array_append(json_object_get(causes, cause),
		                  json_object_get(interface, "name"));
	}
}

static json_t *slow_path_notice(const json_t *names, enum ip_family family, const char *cause)
{
	size_t count = json_array_size(names);
	char list[128];
	int length = 0;

	for (size_t i = 0; i < count && i < NAMES_SHOWN; i++)
		length += sprintf(list + length, "%s%.16s", i > 0 ? ", " : "",
		                  json_string_value(json_array_get(names, i)));
	if (count > NAMES_SHOWN)
		length += sprintf(list + length, " and %zu more", count - NAMES_SHOWN);
	return json_sprintf("%.*s: %s transit is left to Linux, because %s", length, list,
	                    ip_family_name(family), cause);
}

json_t *notices_of(const json_t *snapshot)
{
	json_t *notices = json_array();

	for (int family = 0; family < IP_FAMILIES; family++) {
		const char *cause,
			*bypassed = json_string_value(json_object_get(
				json_object_get(snapshot, "bypassed"), family_keys[family]));
		json_t *causes = json_object(), *names;

		gather(causes, json_object_get(snapshot, "ports"), family);
		gather(causes, json_object_get(snapshot, "vlans"), family);
		json_object_foreach(causes, cause, names) {
			json_array_append_new(notices, slow_path_notice(names, family, cause));
		}
		json_decref(causes);
		if (bypassed != NULL)
			json_array_append_new(
				notices,
				json_sprintf(
					"%s, and %s on the fast path bypasses that, as configured",
					bypassed, ip_family_name(family)));
	}
	return notices;
}
