/*
 * inih splits keys from values. It sees only clean lines, so that it takes no indented key for a
 * continuation. Section headers are kept from it, as it cuts long ones short and says nothing of
 * empty sections.
 */
#include "config/reader.h"

#include <errno.h>
#include <ini.h>
#include <stdio.h>
#include <string.h>

#include "config/section.h"
#include "fwd/base/log.h"
#include "syntax/lines.h"
#include "syntax/text.h"

enum {
	HEADERS_MAX = 1 << 16
};

struct config_reader {
	unsigned headers;
	struct lines lines;
	struct setting setting;
	const struct section *section;
	unsigned section_line;
	unsigned key_lines[SECTION_KINDS][SECTION_KEYS_MAX]; /* where each key was set */
	unsigned *section_key_lines;
	char *line;
	bool is_utf8; /* that line */
	int result;
	struct error *error;
};

static int at_this_line(const struct config_reader *reader, int result)
{
	if (result < 0 && !reader->is_utf8)
		result = text_refuse_encoding(reader->error);
	return locate_error(result, reader->lines.path, reader->lines.number, reader->error);
}

static int close_section(const struct config_reader *reader)
{
	if (reader->section == NULL || reader->section->close == NULL)
		return 0;
	return locate_error(reader->section->close(&reader->setting, reader->error),
	                    reader->lines.path, reader->section_line, reader->error);
}

static int open_section(struct config_reader *reader, const char *kind, const char *name)
{
	struct error *error = reader->error;
	int index = section_find(kind, error);
	const struct section *section;

	if (index < 0)
		return index;
	if (++reader->headers > HEADERS_MAX)
		return error_set(
			error, E2BIG,
			"the limit is %d section headers\n  gather the keys of a kind under one",
			HEADERS_MAX);
	section = reader->section = sections[index];
	reader->section_line = reader->setting.line = reader->lines.number;
	reader->section_key_lines = reader->key_lines[index];
	reader->setting.target = reader->setting.config;
	if (transcript_add_section(&reader->setting.config->transcript, section->kind, name,
	                           error) != 0)
		return -ENOMEM;
	if (section->open == NULL)
		return *name == '\0'
		               ? 0
		               : error_set(error, EINVAL, "[%s] takes no name", section->kind);
	if (*name == '\0')
		return error_set(error, EINVAL, "[%s] needs a name\n  write [%s NAME]",
		                 section->kind, section->kind);
	memset(reader->key_lines[index], 0, sizeof(reader->key_lines[index]));
	return section->open(&reader->setting, name, error);
}

static int read_header(struct config_reader *reader, char *line)
{
	char *end = strchr(line, ']'), *kind, *name;

	if (end == NULL)
		return error_set(reader->error, EINVAL, "the section header lacks its closing ]");
	if (end[1] != '\0' && end[1] != '#' && end[1] != ';')
		return error_set(
			reader->error, EINVAL,
			"`%.64s` follows the section header\n  move it to a line of its own",
			text_trim(end + 1));
	*end = '\0';
	kind = text_trim(line + 1);
	name = kind + strcspn(kind, " ");
	if (*name != '\0')
		*name++ = '\0';
	return open_section(reader, kind, text_unquote(text_trim(name)));
}

/* Returns the index of the key in the current section, or -errno. */
static int admit_key(const struct config_reader *reader, const char *name)
{
	struct error *error = reader->error;
	struct key key;
	int index;

	if (reader->section == NULL)
		return error_set(error, EINVAL,
		                 "`%.64s` comes before any section\n"
		                 "  put a header such as [fwd] or [port NAME] above it",
		                 name);
	index = section_find_key(reader->section, name, error);
	if (index < 0)
		return index;
	key = section_key(reader->section, index);
	if (!key.repeatable && reader->section_key_lines[index] != 0)
		return error_set(error, EEXIST,
		                 "%s is already set on line %u\n  keep one of the two", key.name,
		                 reader->section_key_lines[index]);
	return index;
}

/* Whether the value is a name or a path, which Linux takes byte for byte. */
static bool holds_name(const struct key *key)
{
	return key->verbatim || strcmp(key->name, "netns") == 0 ||
	       strcmp(key->name, "socket_group") == 0;
}

/* `value` is from the clean line. No key has a '=' or ':', so the first ends it as written too. */
static char *value_of(const struct config_reader *reader, const struct key *key, char *value)
{
	if (holds_name(key))
		value = text_skip_blanks(strpbrk(reader->lines.written, "=:") + 1);
	if (!key->verbatim)
		text_cut_comment(value);
	value = text_unquote(text_trim(value));
	if (holds_name(key) && !text_is_utf8(value))
		log_warning("%s:%u: %s is not UTF-8, and is taken byte for byte\n"
		            "  if the name is meant to be UTF-8, save the file as that",
		            reader->lines.path, reader->lines.number, key->name);
	return value;
}

static int read_setting(struct config_reader *reader, const char *name, char *value)
{
	struct setting setting = reader->setting;
	struct error *error = reader->error;
	int index = admit_key(reader, name), result;
	struct key key;

	if (index < 0)
		return at_this_line(reader, index);
	key = section_key(reader->section, index);
	setting.key = &key;
	setting.value = value_of(reader, &key, value);
	setting.line = reader->section_key_lines[index] = reader->lines.number;
	if (*setting.value == '\0')
		return at_this_line(reader,
		                    error_set(error, EINVAL,
		                              "%s has no value\n  give one, or remove the line",
		                              key.name));
	result = key.set(&setting, error);
	/* Leave addresses and routes out of the transcript: a reload compares those itself. */
	if (result == 0 && !key.locates_errors)
		result = transcript_add_key(&setting.config->transcript, key.name, setting.value,
		                            error);
	/* Add the location unless the key has: an error of `file` may lie in that file. */
	if (key.locates_errors && (reader->is_utf8 || holds_name(&key)))
		return result;
	return at_this_line(reader, result);
}

/* Looks for the '=', since inih would split `address 2001:db8::1/64` at its first colon. */
static int check_shape(const char *line, struct error *error)
{
	size_t key_length = strcspn(line, " =:");
	char separator = line[key_length + strspn(line + key_length, " ")];

	if (key_length > 0 && (separator == '=' || separator == ':'))
		return 0;
	return error_set(error, EINVAL, "`%.64s` is neither `key = value` nor a [section]%s", line,
	                 strncasecmp(line, "nexthop", key_length) == 0
	                         ? "\n  keep a route on one line, or move it to a route file"
	                         : "");
}

static char *feed_inih(char *buffer, int size, void *context)
{
	struct config_reader *reader = context;

	while (reader->result == 0) {
		int more = lines_next(&reader->lines, &reader->line, reader->error);

		if (more <= 0) {
			reader->result = more < 0 ? more : close_section(reader);
			break;
		}
		reader->is_utf8 = text_is_utf8(reader->line);
		if (reader->line[0] == '[') {
			reader->result = close_section(reader);
			if (reader->result == 0)
				reader->result =
					at_this_line(reader, read_header(reader, reader->line));
			continue;
		}
		reader->result = at_this_line(reader, check_shape(reader->line, reader->error));
		if (reader->result == 0) {
			snprintf(buffer, size, "%s\n", reader->line);
			return buffer;
		}
	}
	return NULL;
}

static int take_from_inih(void *context, const char *section, const char *name, const char *value)
{
	struct config_reader *reader = context;

	(void)section;
	/* Copy the value back over its own line, where it fits and may be changed. */
	memcpy(reader->line, value, strlen(value) + 1);
	reader->result = read_setting(reader, name, reader->line);
	return reader->result == 0;
}

int config_read(struct config *config, struct error *error)
{
	struct config_reader reader = {.setting.config = config, .error = error};
	int result = lines_open(&reader.lines, config->path, error);

	if (result != 0)
		return result;
	/* Debian's inih takes its options at run time. */
	ini_use_stack = false;
	ini_max_line = ini_initial_alloc = LINE_BYTES_MAX + 3;
	ini_allow_inline_comments = false;
	result = ini_parse_stream(feed_inih, &reader, take_from_inih, &reader);
	lines_close(&reader.lines);
	if (reader.result == 0 && result != 0)
		return error_set(error, ENOMEM, "out of memory");
	return reader.result;
}
