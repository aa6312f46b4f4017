#include "config/section.h"

#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "syntax/suggest.h"

const struct section *const sections[SECTION_KINDS] = {
	&fwd_section,     &poll_section, &punt_section,      &port_section,  &routes_section,
	&service_section, &tcp_section,  &dashboard_section, &sflow_section, &snmp_section,
};

int section_find(const char *kind, struct error *error)
{
	struct suggestion suggestion = {.word = kind};

	for (int i = 0; i < SECTION_KINDS; i++) {
		if (strcasecmp(kind, sections[i]->kind) == 0)
			return i;
		suggestion_offer(&suggestion, sections[i]->kind);
	}
	return error_set(error, EINVAL, "unknown section [%.64s]%s", kind,
	                 suggestion_cure(&suggestion));
}

struct key section_key(const struct section *section, unsigned index)
{
	if (section->key_at != NULL)
		return section->key_at(index);
	return section->keys != NULL ? section->keys[index] : (struct key){0};
}

static bool spells(const char *written, const char *name)
{
	while (*name != '\0' && (tolower(*written) == *name || (*written == '-' && *name == '_'))) {
		written++;
		name++;
	}
	return *written == '\0' && *name == '\0';
}

static int index_of_key(const struct section *section, const char *written)
{
	const char *name;

	if (strcasecmp(written, "neighbour") == 0)
		written = "neighbor";
	for (int i = 0; (name = section_key(section, i).name) != NULL; i++) {
		if (spells(written, name))
			return i;
	}
	return -1;
}

static int refuse_key(const struct section *section, const char *name, struct error *error)
{
	struct suggestion suggestion = {.word = name};

	for (int i = SECTION_KINDS - 1; i >= 0; i--) {
		if (index_of_key(sections[i], name) >= 0)
			return error_set(error, EINVAL,
			                 "`%s` is not a key of [%s]\n  move it under [%s%s]", name,
			                 section->kind, sections[i]->kind,
			                 sections[i]->open != NULL ? " NAME" : "");
	}
	for (int i = 0; section_key(section, i).name != NULL; i++)
		suggestion_offer(&suggestion, section_key(section, i).name);
	return error_set(error, EINVAL, "unknown key `%.64s` in [%s]%s", name, section->kind,
	                 suggestion_cure(&suggestion));
}

int section_find_key(const struct section *section, const char *name, struct error *error)
{
	int index = index_of_key(section, name);

	return index >= 0 ? index : refuse_key(section, name, error);
}

static void *field_of(const struct setting *setting)
{
	return (char *)setting->target + setting->key->offset;
}

int set_number(const struct setting *setting, struct error *error)
{
	return value_number(setting->key->name, setting->value, setting->key->range,
	                    field_of(setting), error);
}

int set_text(const struct setting *setting, struct error *error)
{
	char **field = field_of(setting);

	free(*field);
	*field = strdup(setting->value);
	return *field == NULL ? error_set(error, ENOMEM, "out of memory") : 0;
}
