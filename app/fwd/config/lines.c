#include "config/lines.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
	READ_BYTES = 1 << 16,
	/* The longest line, half of its CRLF, one more read, and a terminator. */
	BUFFER_BYTES = LINE_BYTES_MAX + 1 + READ_BYTES + 1,
};

/* What word processors and web pages leave in pasted text. */
static const struct lookalike {
	const char *utf8;
	char plain; /* 0: invisible */
} lookalikes[] = {
	{"\u00a0", ' '},  {"\u2002", ' '}, {"\u2003", ' '}, {"\u2007", ' '}, {"\u2009", ' '},
	{"\u202f", ' '},  {"\u3000", ' '}, {"\u201c", '"'}, {"\u201d", '"'}, {"\u2018", '\''},
	{"\u2019", '\''}, {"\u200b", 0},   {"\u200e", 0},   {"\u2060", 0},   {"\ufeff", 0},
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

	*lines = (struct lines){.path = path, .buffer = malloc(BUFFER_BYTES)};
	lines->fd = open(path, O_RDONLY | O_CLOEXEC);
	if (lines->fd < 0 || fstat(lines->fd, &info) != 0)
		result = error_set(error, errno, "cannot read %s: %m", path);
	else if (S_ISDIR(info.st_mode))
		result = error_set(error, EISDIR, "%s is a directory, not a file", path);
	else if (info.st_size > FILE_BYTES_MAX)
		result = refuse_size(path, error);
	else if (lines->buffer == NULL)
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
	lines->fd = -1;
	lines->buffer = NULL;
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

static int refuse_binary(const struct lines *lines, struct error *error)
{
	const char *head = lines->buffer;
	bool first = lines->number == 1 && lines->end >= 4;

	if (first && memcmp(head, "\x1f\x8b", 2) == 0)
		return error_set(error, EILSEQ, "the file is compressed\n  unpack it with gunzip");
	if (first && (memcmp(head, "\xff\xfe", 2) == 0 || memcmp(head, "\xfe\xff", 2) == 0 ||
	              (!head[0] != !head[1] && !head[0] == !head[2] && !head[1] == !head[3])))
		return error_set(error, EILSEQ,
		                 "the file is in UTF-16 or UTF-32\n"
		                 "  save it as UTF-8, or convert it with iconv");
	return error_set(error, EILSEQ, "a NUL byte: the file is damaged or is not text");
}

static int take_line(struct lines *lines, char **line, struct error *error)
{
	int result = lines->total == 0 && !lines->at_end ? refill(lines, error) : 0;

	for (; result == 0; result = refill(lines, error)) {
		char *start = lines->buffer + lines->start, *end = lines->buffer + lines->end;
		char *stop = start + strcspn(start, "\r\n");

		if (stop < end && *stop == '\0')
			return refuse_binary(lines, error);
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

/* Takes one character from `text`. Returns its plain form, or 0 if it is invisible. */
static char take_plain(const char **text)
{
	unsigned char byte = **text;

	for (size_t i = 0; byte >= 0x80 && i < sizeof(lookalikes) / sizeof(*lookalikes); i++) {
		size_t size = strlen(lookalikes[i].utf8);

		if (strncmp(*text, lookalikes[i].utf8, size) == 0) {
			*text += size;
			return lookalikes[i].plain;
		}
	}
	if (byte == '\033' && (*text)[1] == '[') { /* a colour, as from `ip -color` */
		const char *end = *text + 2 + strspn(*text + 2, "0123456789;");

		if (*end == 'm') {
			*text = end + 1;
			return 0;
		}
	}
	(*text)++;
	return byte == '\t' || byte == '\f' || byte == '\v' ? ' ' : byte;
}

static int clean(char *line, struct error *error)
{
	char *out = line, previous = ' ', quote = 0;

	for (const char *in = line; *in != '\0';) {
		char plain = take_plain(&in);

		if (plain == 0 || (plain == ' ' && out == line))
			continue;
		if ((plain == '#' || plain == ';') && previous == ' ' && quote == 0)
			break;
		if ((unsigned char)plain < ' ' || plain == 0x7f)
			return error_set(error, EILSEQ, "a control character (0x%02x)\n  remove it",
			                 plain);
		if (plain == quote)
			quote = 0;
		else if ((plain == '"' || plain == '\'') && quote == 0 &&
		         (previous == ' ' || previous == '='))
			quote = plain;
		*out++ = previous = plain;
	}
	while (out > line && out[-1] == ' ')
		out--;
	*out = '\0';
	return 1;
}

int lines_next(struct lines *lines, char **line, struct error *error)
{
	int result;

	do {
		lines->number++;
		result = take_line(lines, line, error);
		if (result > 0)
			result = clean(*line, error);
	} while (result > 0 && **line == '\0');
	if (result == 0)
		lines->number--;
	return locate_error(result, lines->path, lines->number, error);
}
