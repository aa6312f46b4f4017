/*
 * Reads a text file as people save it, and gives clean lines: any line ending, no byte order
 * marks or colours, every kind of space as ' ', and no comments, indentation or trailing space.
 * Each line is also kept as it was written, for the names and paths in it.
 *
 * A line need not be UTF-8, since comments and Linux's names are just bytes. A caller that cannot
 * use such a line gives text_refuse_encoding() as the cause.
 *
 * A comment starts at a '#' or ';' that begins a line or follows a space, outside quotes.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "fwd/base/error.h"

enum {
	LINE_BYTES_MAX = 1 << 20,
	FILE_BYTES_MAX = 1 << 30,
};

struct lines {
	const char *path;
	unsigned number; /* of the last line given */
	char *written; /* that line, less only its comment and colours; the caller may change it */
	int fd;
	char *buffer, *clean;
	size_t start, end; /* what is read but not yet given */
	size_t total;
	bool at_end;
};

/* Borrows `path`. Its errors have no location, since the caller knows who asked for the file. */
int lines_open(struct lines *lines, const char *path, struct error *error);
void lines_close(struct lines *lines);

/*
 * Points `line` at the next line that is not blank, which the caller may change until the next
 * call. Returns 1, 0 at the end of the file, or -errno with a located error.
 */
int lines_next(struct lines *lines, char **line, struct error *error);

/* Puts "PATH:LINE: " before the error if `result` is a failure, and returns `result`. */
int locate_error(int result, const char *path, unsigned line, struct error *error);
