#include "provision/names.h"

#include <ctype.h>
#include <errno.h>
#include <glob.h>
#include <linux/rtnetlink.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "syntax/lines.h"
#include "syntax/suggest.h"

static const struct name_entry protocols[] = {
	{"unspec", RTPROT_UNSPEC},
	{"redirect", RTPROT_REDIRECT},
	{"kernel", RTPROT_KERNEL},
	{"boot", RTPROT_BOOT},
	{"static", RTPROT_STATIC},
	{"gated", RTPROT_GATED},
	{"ra", RTPROT_RA},
	{"mrt", RTPROT_MRT},
	{"zebra", RTPROT_ZEBRA},
	{"bird", RTPROT_BIRD},
	{"dnrouted", RTPROT_DNROUTED},
	{"xorp", RTPROT_XORP},
	{"ntk", RTPROT_NTK},
	{"dhcp", RTPROT_DHCP},
	{"keepalived", RTPROT_KEEPALIVED},
	{"babel", RTPROT_BABEL},
	{"openr", RTPROT_OPENR},
	{"bgp", RTPROT_BGP},
	{"isis", RTPROT_ISIS},
	{"ospf", RTPROT_OSPF},
	{"rip", RTPROT_RIP},
	{"eigrp", RTPROT_EIGRP},
	{"", 0},
};

static const struct name_entry tables[] = {
	{"main", RT_TABLE_MAIN},
	{"local", RT_TABLE_LOCAL},
	{"default", RT_TABLE_DEFAULT},
	{"", 0},
};

static const struct name_entry scopes[] = {
	{"global", RT_SCOPE_UNIVERSE}, {"universe", RT_SCOPE_UNIVERSE}, {"site", RT_SCOPE_SITE},
	{"link", RT_SCOPE_LINK},       {"host", RT_SCOPE_HOST},         {"", 0},
};

static const struct vocabulary {
	const char *keyword, *file;
	const struct name_entry *built_in;
	uint32_t max;
} vocabularies[NAME_KINDS] = {
	[NAME_PROTOCOL] = {"proto", "rt_protos", protocols, UINT8_MAX},
	[NAME_TABLE] = {"table", "rt_tables", tables, UINT32_MAX},
	[NAME_SCOPE] = {"scope", "rt_scopes", scopes, RT_SCOPE_HOST},
};

static bool search_file(const char *path, const char *name, uint32_t max, uint32_t *number)
{
	struct error ignored;
	struct lines lines;
	bool found = false;
	char *line;

	if (lines_open(&lines, path, &ignored) != 0)
		return false;
	while (!found && lines_next(&lines, &line, &ignored) > 0) {
		struct words words = {.rest = line};

		found = words_number(&words, name, (struct number_range){.max = max}, number,
		                     &ignored) == 0 &&
		        words_accept(&words, name);
	}
	lines_close(&lines);
	return found;
}

static bool search(const struct vocabulary *vocabulary, const char *name, uint32_t *number)
{
	char pattern[64];
	bool found = false;
	glob_t files;

	for (const struct name_entry *entry = vocabulary->built_in; entry->name[0]; entry++) {
		if (strcasecmp(name, entry->name) == 0) {
			*number = entry->number;
			return true;
		}
	}
	snprintf(pattern, sizeof(pattern), "{/etc,/usr/share}/iproute2/%s{,.d/*.conf}",
	         vocabulary->file);
	if (glob(pattern, GLOB_BRACE, NULL, &files) != 0)
		return false;
	for (size_t i = 0; !found && i < files.gl_pathc; i++)
		found = search_file(files.gl_pathv[i], name, vocabulary->max, number);
	globfree(&files);
	return found;
}

static int refuse(const struct vocabulary *vocabulary, const char *name, struct error *error)
{
	struct suggestion suggestion = {.word = name};

	for (const struct name_entry *entry = vocabulary->built_in; entry->name[0]; entry++)
		suggestion_offer(&suggestion, entry->name);
	if (suggestion.best != NULL)
		return error_set(error, EINVAL, "unknown %s `%.64s`%s", vocabulary->keyword, name,
		                 suggestion_cure(&suggestion));
	return error_set(error, EINVAL,
	                 "unknown %s `%.64s`\n  give its number, or name it in /etc/iproute2/%s",
	                 vocabulary->keyword, name, vocabulary->file);
}

int names_take(struct name_cache *cache, enum name_kind kind, struct words *words, uint32_t *number,
               struct error *error)
{
	const struct vocabulary *vocabulary = &vocabularies[kind];
	struct name_entry *last = &cache->last[kind];
	const char *name;
	int result;

	if (isdigit(words->rest[strspn(words->rest, " ")]))
		return words_number(words, vocabulary->keyword,
		                    (struct number_range){.max = vocabulary->max}, number, error);
	result = words_value(words, vocabulary->keyword, &name, error);
	if (result != 0)
		return result;
	if (strcmp(name, last->name) == 0) {
		*number = last->number;
		return 0;
	}
	if (!search(vocabulary, name, number))
		return refuse(vocabulary, name, error);
	snprintf(last->name, sizeof(last->name), "%s", name);
	last->number = *number;
	return 0;
}
