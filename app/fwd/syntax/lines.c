#include "syntax/lines.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "syntax/text.h"

enum {
	READ_BYTES = 1 << 16,
	/* The longest line, half of its CRLF, one more read, and a terminator. */
	BUFFER_BYTES = LINE_BYTES_MAX + 1 + READ_BYTES + 1,
};

int locate_error(int result, const char *path, unsigned line, struct error *error)
{
	if (result < 0)
		error_prefix(error, "%s:%u: ", path, line);
	return result;
}

static int refuse_size(const char *path, struct error *error)
{
	return error_set(error, EFBIG, "%s is larger than the limit of 1 GiB", path);
}

int lines_open(struct lines *lines, const char *path, struct error *error)
{
	struct stat info;
	int result = 0;

	*lines = (struct lines){
		.path = path, .buffer = malloc(BUFFER_BYTES), .clean = malloc(LINE_BYTES_MAX + 1)};
	lines->fd = open(path, O_RDONLY | O_CLOEXEC);
	if (lines->fd < 0 || fstat(lines->fd, &info) != 0)
		result = error_set(error, errno, "cannot read %s: %m", path);
	else if (S_ISDIR(info.st_mode))
		result = error_set(error, EISDIR, "%s is a directory, not a file", path);
	else if (info.st_size > FILE_BYTES_MAX)
		result = refuse_size(path, error);
	else if (lines->buffer == NULL || lines->clean == NULL)
		result = error_set(error, ENOMEM, "out of memory");
	if (result != 0)
		lines_close(lines);
	return result;
}

void lines_close(struct lines *lines)
{
	if (lines->fd >= 0)
		close(lines->fd);
	free(lines->buffer);
	free(lines->clean);
	lines->fd = -1;
	lines->buffer = lines->clean = NULL;
}

static int refill(struct lines *lines, struct error *error)
{
	ssize_t count;

	lines->end -= lines->start;
	memmove(lines->buffer, lines->buffer + lines->start, lines->end);
	lines->start = 0;
	do
		count = read(lines->fd, lines->buffer + lines->end, READ_BYTES);
	while (count < 0 && errno == EINTR);
	if (count < 0)
		return error_set(error, errno, "cannot read the file: %m");
	lines->at_end = count == 0;
	lines->end += count;
	lines->total += count;
	lines->buffer[lines->end] = '\0';
	return lines->total > FILE_BYTES_MAX ? refuse_size(lines->path, error) : 0;
}

static int take_line(struct lines *lines, char **line, struct error *error)
{
	int result = lines->total == 0 && !lines->at_end ? refill(lines, error) : 0;

	for (; result == 0; result = refill(lines, error)) {
		char *start = lines->buffer + lines->start, *end = lines->buffer + lines->end;
		char *stop = start + strcspn(start, "\r\n");

		if (stop < end && *stop == '\0')
			return error_set(error, EILSEQ,
			                 "a NUL byte: the file is not UTF-8 text\n"
			                 "  save it as plain UTF-8, or convert it with iconv");
		if (stop - start > LINE_BYTES_MAX)
			return error_set(error, E2BIG,
			                 "the line is longer than the limit of 1 MiB");
		if (!lines->at_end && (stop == end || (*stop == '\r' && stop + 1 == end)))
			continue;
		if (start == end)
			return 0;
		lines->start += stop - start + (stop < end) + (stop[0] == '\r' && stop[1] == '\n');
		*stop = '\0';
		*line = start;
		return 1;
	}
	return result;
}

/* Moves past any colours, as from `ip -color`. */
static const char *skip_colors(const char *text)
{
	while (text[0] == '\033' && text[1] == '[') {
		const char *end = text + 2 + strspn(text + 2, "0123456789;");

		if (*end != 'm')
			break;
		text = end + 1;
	}
	return text;
}

static int refuse_control(const char *rest, struct error *error)
{
	if (!text_is_utf8(rest))
		return text_refuse_encoding(error);
	return error_set(error, EILSEQ, "a control character (0x%02x)\n  remove it", *rest);
}

/* Takes the comment and colours out of `written`, and fills `clean`. Quotes keep their shape. */
static int clean_line(char *written, char *clean, struct error *error)
{
	char *kept = written, *out = clean, previous = ' ', quote = 0;

	for (const char *in = skip_colors(written); *in != '\0'; in = skip_colors(in)) {
		const char *character = in;
		char plain = text_take(&in);

		if ((plain == '#' || plain == ';') && previous == ' ' && quote == 0)
			break;
		if (plain != 0 && ((unsigned char)plain < ' ' || plain == 0x7f))
			return refuse_control(character, error);
		if (plain == ' ' && out != clean)
			*out++ = ' ';
		for (; character < in; character++) {
			if (plain != ' ' && plain != 0)
				*out++ = *character;
			*kept++ = *character;
		}
		if (plain == quote)
			quote = 0;
		else if ((plain == '"' || plain == '\'') && quote == 0 &&
		         (previous == ' ' || previous == '='))
			quote = plain;
		previous = plain ?: previous;
	}
	while (out > clean && out[-1] == ' ')
		out--;
	*out = *kept = '\0';
	return 1;
}

int lines_next(struct lines *lines, char **line, struct error *error)
{
	int result;

	do {
		lines->number++;
		result = take_line(lines, &lines->written, error);
		if (result > 0)
			result = clean_line(lines->written, lines->clean, error);
	} while (result > 0 && lines->clean[0] == '\0');
	*line = lines->clean;
	if (result == 0)
		lines->number--;
	return locate_error(result, lines->path, lines->number, error);
}
