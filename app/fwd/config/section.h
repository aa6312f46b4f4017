/*
 * What a section of the config file consists of. Each kind is defined in a section_*.c of its own,
 * declared here and listed in section.c. The reader puts the file and line before its errors.
 */
#pragma once

#include <stddef.h>

#include "config/config.h"
#include "syntax/value.h"

enum {
	SECTION_KINDS = 10,
	SECTION_KEYS_MAX = 16,
};

/* One `key = value`, or a flag that stands for one. */
struct setting {
	struct config *config;
	void *target; /* what the section's open() chose, or else the config */
	const struct key *key;
	const char *value;
	unsigned line; /* 0 for a flag */
};

struct key {
	const char *name;
	int (*set)(const struct setting *setting, struct error *error);
	size_t offset;             /* for set_number() and set_text(): the field in the target */
	struct number_range range; /* for set_number() */
	bool repeatable;
	bool locates_errors; /* set() names the file and line itself */
	bool verbatim;       /* it may hold a path: '#', ';' and any other character are kept */
};

struct section {
	const char *kind;

	/* The keys end with a nameless one. A section may compute them with key_at() instead. */
	const struct key *keys;
	struct key (*key_at)(unsigned index);

	/* Only for [KIND NAME]. open() sets the target; close() checks it at the section's end. */
	int (*open)(struct setting *setting, const char *name, struct error *error);
	int (*close)(const struct setting *setting, struct error *error);
};

extern const struct section fwd_section, poll_section, punt_section, port_section, routes_section;
extern const struct section service_section, tcp_section, dashboard_section;
extern const struct section sflow_section, snmp_section;
extern const struct section *const sections[SECTION_KINDS];

/* The index of a section in sections[], or of a key in its section; or -EINVAL with a cure. */
int section_find(const char *kind, struct error *error);
int section_find_key(const struct section *section, const char *name, struct error *error);
struct key section_key(const struct section *section, unsigned index);

static inline struct origin setting_origin(const struct setting *setting)
{
	return (struct origin){setting->config->path, setting->line};
}

/* Setters for a uint32_t, and for a string that the config owns. */
int set_number(const struct setting *setting, struct error *error);
int set_text(const struct setting *setting, struct error *error);
