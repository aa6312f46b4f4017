#include "router/notices.h"

#include <stdbool.h>
#include <stdio.h>

#include "fwd/base/ip.h"

enum {
	NAMES_SHOWN = 4
};

static const char *const family_keys[IP_FAMILIES] = {"ipv4", "ipv6"};

/* The parts of an interface's traffic that each have a cause of their own. */
static const struct traffic_part {
	const char *key, *family, *effect;
	bool is_for_services;
} parts[] = {
	{"slow_path", "ipv4", "IPv4 transit is left to Linux", false},
	{"slow_path", "ipv6", "IPv6 transit is left to Linux", false},
	{"slow_egress", NULL, "outgoing transit is left to Linux", false},
	{"unserved", "ipv4", "services take no IPv4", true},
	{"unserved", "ipv6", "services take no IPv6", true},
};

static const char *text_of(const json_t *object, const char *key)
{
	return json_string_value(json_object_get(object, key));
}

/* `causes` gets an array of interfaces' names under each cause. */
static void gather(json_t *causes, const json_t *interfaces, const struct traffic_part *part)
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

static json_t *interface_notice(const json_t *names, const struct traffic_part *part,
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
	return json_sprintf("%.*s: %s, because %s", length, list, part->effect, cause);
}

static void add_interface_notices(json_t *notices, const json_t *snapshot)
{
	static const char *const kinds[] = {"ports", "bonds", "vlans", "macvlans", "vrfs"};
	bool has_services = json_array_size(json_object_get(snapshot, "services")) > 0;

	for (size_t i = 0; i < sizeof(parts) / sizeof(*parts); i++) {
		json_t *causes, *names;
		const char *cause;

		if (parts[i].is_for_services && !has_services)
			continue;
		causes = json_object();
		for (size_t kind = 0; kind < sizeof(kinds) / sizeof(*kinds); kind++)
			gather(causes, json_object_get(snapshot, kinds[kind]), &parts[i]);
		json_object_foreach(causes, cause, names) {
			json_array_append_new(notices, interface_notice(names, &parts[i], cause));
		}
		json_decref(causes);
	}
}

static void add_bypass_notices(json_t *notices, const json_t *snapshot)
{
	for (int family = 0; family < IP_FAMILIES; family++) {
		const char *bypassed =
			text_of(json_object_get(snapshot, "bypassed"), family_keys[family]);

		if (bypassed != NULL)
			json_array_append_new(
				notices,
				json_sprintf(
					"%s, and %s on the fast path bypasses that, as configured",
					bypassed, ip_family_name(family)));
	}
}

static void add_firewall_notices(json_t *notices, const json_t *firewall)
{
	const char *unread_set = text_of(firewall, "unread_set");
	json_t *rule;
	size_t index;

	if (unread_set != NULL)
		json_array_append_new(
			notices,
			json_sprintf("what is looked up in a set is left to Linux, because %s",
		                     unread_set));
	json_array_foreach(json_object_get(firewall, "unserving"), index, rule) {
		json_int_t unserved = json_integer_value(json_object_get(rule, "unserved"));

		json_array_append_new(
			notices,
			json_sprintf("services have missed %lld packet%s that reached %s, "
		                     "because %s; accept their traffic before that rule",
		                     unserved, unserved == 1 ? "" : "s", text_of(rule, "name"),
		                     text_of(rule, "cause") ?: "only Linux could judge them"));
	}
}

json_t *notices_of(const json_t *snapshot)
{
	json_t *notices = json_array();
	json_t *of_flows = json_object_get(json_object_get(snapshot, "flows"), "notice");

	add_interface_notices(notices, snapshot);
	add_bypass_notices(notices, snapshot);
	add_firewall_notices(notices, json_object_get(snapshot, "firewall"));
	if (json_is_string(of_flows))
		json_array_append(notices, of_flows);
	return notices;
}
