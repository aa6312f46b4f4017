#include "reload/needs_restart.h"

#include <stdio.h>
#include <string.h>

#include <rte_common.h>

#include "control/socket.h"

static bool is_reloaded(const struct transcript_line *line)
{
	static const struct {
		const char *kind, *key; /* NULL for all keys */
	} reloaded[] = {
		{"fwd", "bypass"}, {"port", "mtu"},  {"poll", NULL},
		{"punt", NULL},    {"routes", NULL}, {"service", NULL},
		{"tcp", NULL},     {"sflow", NULL},  {"snmp", NULL},
	};

	for (size_t i = 0; i < RTE_DIM(reloaded); i++) {
		if (strcmp(line->kind, reloaded[i].kind) == 0 &&
		    strcmp(line->key, reloaded[i].key ?: line->key) == 0)
			return true;
	}
	return false;
}

/* Gives each section that needs a restart an object, with an array of values for each key. */
static json_t *settings_of(const struct transcript *transcript)
{
	json_t *sections = json_pack("{s:{}}", "fwd"); /* without keys, it may be left out */

	for (size_t i = 0; i < transcript->lines.count; i++) {
		const struct transcript_line *line = &transcript->lines.items[i];
		json_t *keys;

		if (is_reloaded(line))
			continue;
		if (json_object_get(sections, line->section) == NULL)
			json_object_set_new_nocheck(sections, line->section, json_object());
		keys = json_object_get(sections, line->section);
		if (line->key[0] == '\0')
			continue;
		if (json_object_get(keys, line->key) == NULL)
			json_object_set_new(keys, line->key, json_array());
		json_array_append_new(json_object_get(keys, line->key),
		                      json_string_nocheck(line->value));
	}
	return sections;
}

static void name(json_t *list, const char *section, const char *key)
{
	char text[256];

	snprintf(text, sizeof(text), "[%s]%s%s", section, *key != '\0' ? " " : "", key);
	json_array_append_new(list, control_text(text));
}

static void compare_keys(json_t *list, const char *section, json_t *before, json_t *after)
{
	const char *key;
	json_t *values;

	json_object_foreach(after, key, values) {
		if (!json_equal(values, json_object_get(before, key)))
			name(list, section, key);
	}
	json_object_foreach(before, key, values) {
		if (json_object_get(after, key) == NULL)
			name(list, section, key);
	}
}

json_t *needs_restart_list(const struct config *running, const struct config *fresh)
{
	json_t *before = settings_of(&running->transcript),
	       *after = settings_of(&fresh->transcript);
	json_t *list = json_array(), *keys;
	const char *section;

	json_object_foreach(after, section, keys) {
		if (json_object_get(before, section) == NULL)
			name(list, section, "");
		else
			compare_keys(list, section, json_object_get(before, section), keys);
	}
	json_object_foreach(before, section, keys) {
		if (json_object_get(after, section) == NULL)
			name(list, section, "");
	}
	json_decref(before);
	json_decref(after);
	return list;
}

bool have_same_netns(const struct config *a, const struct config *b)
{
	return strcmp(a->netns ?: "", b->netns ?: "") == 0;
}

/* A DPDK port's twin moves with fwd. An XDP port's belongs to the namespace. */
const struct port_config *port_with_same_twin(const struct config *config, unsigned index,
                                              const struct config *other)
{
	const struct port_config *port = &config->ports[index];

	if (port->is_xdp && !have_same_netns(config, other))
		return NULL;
	for (unsigned i = 0; i < other->port_count; i++) {
		if (strcmp(port->interface, other->ports[i].interface) == 0 &&
		    port->is_xdp == other->ports[i].is_xdp)
			return &other->ports[i];
	}
	return NULL;
}
