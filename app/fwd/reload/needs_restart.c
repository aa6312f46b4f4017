#include "reload/needs_restart.h"

#include <stdio.h>
#include <string.h>

#include "control/socket.h"

static bool is_reloaded(const char *kind)
{
	return strcmp(kind, "poll") == 0 || strcmp(kind, "routes") == 0 ||
	       strcmp(kind, "service") == 0 || strcmp(kind, "tcp") == 0 ||
	       strcmp(kind, "sflow") == 0 || strcmp(kind, "snmp") == 0;
}

/* Gives each section that needs a restart an object, with an array of values for each key. */
static json_t *settings_of(const struct transcript *transcript)
{
	json_t *sections = json_object();

	for (size_t i = 0; i < transcript->lines.count; i++) {
		const struct transcript_line *line = &transcript->lines.items[i];
		json_t *keys;

		if (is_reloaded(line->kind))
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

static bool has_same_twin(const struct port_config *a, const struct port_config *b)
{
	return strcmp(a->name, b->name) == 0 && strcmp(a->interface, b->interface) == 0 &&
	       a->is_xdp == b->is_xdp;
}

bool twins_are_the_same(const struct config *running, const struct config *fresh)
{
	unsigned shared = 0;

	for (unsigned i = 0; i < running->port_count; i++) {
		for (unsigned j = 0; j < fresh->port_count; j++)
			shared += has_same_twin(&running->ports[i], &fresh->ports[j]);
	}
	return shared == running->port_count && shared == fresh->port_count &&
	       strcmp(running->netns ?: "", fresh->netns ?: "") == 0;
}
