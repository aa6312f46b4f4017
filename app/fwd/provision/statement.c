/* Routes and neighbours from the config file's keys, and from route files. */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "fwd/base/log.h"
#include "provision/neighbor.h"
#include "provision/route_draft.h"
#include "syntax/lines.h"
#include "syntax/text.h"

struct source {
	struct provision *provision;
	const char *path;
	enum command_object key; /* which key of the config file this is the value of, if any */
	struct name_cache names;
	bool told_of_nhid;
};

/* The lines of one statement. Newlines keep their distances, so that each word has its line. */
struct statement {
	char *text;
	size_t length;
	unsigned first_line, last_line;
	unsigned non_utf8_line; /* the first, or 0 */
};

static int add_route(struct source *source, const struct ip_command *command, struct words *words,
                     struct error *error)
{
	union {
		struct route_spec spec;
		char room[sizeof(struct route_spec) +
		          ROUTE_NEXTHOPS_MAX * sizeof(struct provision_nexthop)];
	} storage;
	struct route_draft draft = {
		.command = command,
		.names = &source->names,
		.route = {.spec = &storage.spec, .line = words->line, .verb = command->verb},
	};
	int result;

	memset(&storage.spec, 0, sizeof(storage.spec));
	storage.spec.path = source->path;
	result = route_parse(&draft, words, error);
	if (result != 0)
		return locate_error(result, source->path, words->line, error);
	result = route_complete(&draft, error)
	                 ?: route_store(source->provision, &draft.route, error);
	if (result == 0 && (draft.parts & PART_NHID) && !source->told_of_nhid) {
		log_warning("%s:%u: routes with `nhid` get the next hops written beside it, and no "
		            "nexthop object",
		            source->path, draft.route.line);
		source->told_of_nhid = true;
	}
	return locate_error(result, source->path, draft.route.line, error);
}

static int add_statement(struct source *source, char *text, unsigned line, struct error *error)
{
	struct words words = {.rest = text, .line = line};
	struct ip_command command;
	int result = command_parse(&words, &command, error);

	if (result != 0)
		return locate_error(result, source->path, words.line, error);
	if (command.object == OBJECT_UNSAID)
		command.object = source->key;
	if (command.object == OBJECT_NEIGHBOR)
		return neighbor_add(source->provision, &command, &words, source->path, error);
	return add_route(source, &command, &words, error);
}

static int add_value(struct provision *provision, enum command_object key, const char *text,
                     struct origin origin, struct error *error)
{
	struct source source = {.provision = provision, .path = origin.path, .key = key};
	char *copy = strdup(text);
	int result;

	if (copy == NULL)
		return error_set(error, ENOMEM, "%s:%u: out of memory", origin.path, origin.line);
	result = add_statement(&source, copy, origin.line, error);
	free(copy);
	return result;
}

int provision_add_route(struct provision *provision, const char *text, struct origin origin,
                        struct error *error)
{
	return add_value(provision, OBJECT_ROUTE, text, origin, error);
}

int provision_add_neighbor(struct provision *provision, const char *text, struct origin origin,
                           struct error *error)
{
	return add_value(provision, OBJECT_NEIGHBOR, text, origin, error);
}

static bool continues(const struct statement *statement, const char *line)
{
	return statement->length > 0 && (statement->text[statement->length - 1] == '\\' ||
	                                 strncasecmp(line, "nexthop ", strlen("nexthop ")) == 0);
}

static int extend(struct statement *statement, const struct lines *lines, const char *line,
                  struct error *error)
{
	size_t length = strcspn(line, "#"); /* `ip -batch` needs no space before a comment */
	size_t newlines = statement->length > 0 ? lines->number - statement->last_line : 0;

	if (statement->length == 0)
		*statement = (struct statement){statement->text, .first_line = lines->number};
	if (statement->length + newlines + length > LINE_BYTES_MAX)
		return error_set(error, E2BIG, "%s:%u: the route is longer than the limit of 1 MiB",
		                 lines->path, statement->first_line);
	statement->last_line = lines->number;
	memset(statement->text + statement->length, '\n', newlines);
	memcpy(statement->text + statement->length + newlines, line, length);
	statement->length += newlines + length;
	statement->text[statement->length] = '\0';
	if (statement->non_utf8_line == 0 &&
	    !text_is_utf8(statement->text + statement->length - length))
		statement->non_utf8_line = lines->number;
	return 0;
}

static int finish(struct source *source, struct statement *statement, struct error *error)
{
	int result = add_statement(source, statement->text, statement->first_line, error);

	statement->length = 0;
	if (result != 0 && statement->non_utf8_line != 0)
		return locate_error(text_refuse_encoding(error), source->path,
		                    statement->non_utf8_line, error);
	return result;
}

static int add_lines(struct provision *provision, struct lines *lines, struct error *error)
{
	struct source source = {.provision = provision, .path = lines->path};
	struct statement statement = {.text = malloc(LINE_BYTES_MAX + 1)};
	int result = 0, more = 1;

	if (statement.text == NULL)
		return error_set(error, ENOMEM, "%s: out of memory", lines->path);
	while (result == 0 && more > 0) {
		char *line = NULL;

		more = lines_next(lines, &line, error);
		if (more >= 0 && statement.length > 0 &&
		    (more == 0 || !continues(&statement, line)))
			result = finish(&source, &statement, error);
		if (result == 0)
			result = more > 0 ? extend(&statement, lines, line, error) : more;
	}
	if (result == 0 && lines->number == 0)
		log_warning("the route file %s is empty", lines->path);
	free(statement.text);
	return result;
}

static const char *keep_path(struct provision *provision, const char *name, const char *beside)
{
	const char *slash = name[0] == '/' ? NULL : strrchr(beside, '/');
	char *path;

	if (asprintf(&path, "%.*s%s", slash != NULL ? (int)(slash + 1 - beside) : 0, beside, name) <
	    0)
		return NULL;
	if (array_push(&provision->paths, path))
		return path;
	free(path);
	return NULL;
}

int provision_add_file(struct provision *provision, const char *name, struct origin origin,
                       struct error *error)
{
	struct lines lines;
	const char *path;
	int result;

	if (provision->paths.count == ROUTE_FILES_MAX)
		return error_set(error, E2BIG,
		                 "%s:%u: the limit is %d route files\n  join some of them",
		                 origin.path, origin.line, ROUTE_FILES_MAX);
	path = keep_path(provision, name, origin.path);
	if (path == NULL)
		return error_set(error, ENOMEM, "%s:%u: out of memory", origin.path, origin.line);
	result = lines_open(&lines, path, error);
	if (result == -ENOENT && !text_is_utf8(name))
		result = text_refuse_encoding(error);
	if (result != 0)
		return locate_error(result, origin.path, origin.line, error);
	result = add_lines(provision, &lines, error);
	lines_close(&lines);
	return result;
}
