#include "top/terminal.h"

#include <curses.h>
#include <langinfo.h>
#include <locale.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

static int ink_attribute(enum ink ink)
{
	return ink == HEADING ? A_BOLD : COLOR_PAIR(ink);
}

void say(enum ink ink, const char *format, ...)
{
	char words[1024];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(words, sizeof(words), format, arguments);
	va_end(arguments);
	attrset(ink_attribute(ink));
	addnstr(words, MAX(COLS - 1 - getcurx(stdscr), 0));
}

bool next_line(void)
{
	int line = getcury(stdscr) + 1;

	move(MIN(line, LINES - 1), 0);
	return line < LINES - 1;
}

bool next_section(void)
{
	next_line();
	return next_line();
}

void draw_cell(enum ink ink, int eighths)
{
	static const char *const blocks[] = {" ", "▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"};
	static const char *const plain[] = {" ", "_", "_", ".", ".", ":", ":", "#", "#"};
	bool has_blocks = strcmp(nl_langinfo(CODESET), "UTF-8") == 0;

	attrset(ink_attribute(ink));
	if (getcurx(stdscr) < COLS - 1)
		addstr((has_blocks ? blocks : plain)[MAX(0, MIN(eighths, 8))]);
}

void draw_paragraph(enum ink ink, const char *words)
{
	while (*words != '\0' && next_line()) {
		int length = strcspn(words, "\n");

		if (length >= COLS) {
			const char *space = memrchr(words, ' ', COLS);

			length = space != NULL && space > words ? space - words : MAX(COLS - 1, 1);
		}
		say(ink, "%.*s", length, words);
		words += length + (words[length] == ' ' || words[length] == '\n');
	}
}

int terminal_open(void)
{
	static const short colors[] = {[GOOD] = COLOR_GREEN,
	                               [COOL] = COLOR_CYAN,
	                               [WARM] = COLOR_YELLOW,
	                               [BAD] = COLOR_RED};

	setlocale(LC_CTYPE, "");
	if (newterm(NULL, stdout, stdin) == NULL)
		return -1;
	cbreak();
	noecho();
	curs_set(0);
	if (*(getenv("NO_COLOR") ?: "") != '\0' || start_color() != OK)
		return 0;
	use_default_colors();
	for (int ink = GOOD; ink <= BAD; ink++)
		init_pair(ink, colors[ink], -1);
	return 0;
}

void terminal_close(void)
{
	endwin();
}

bool terminal_wait(int milliseconds)
{
	struct pollfd keyboard = {.fd = STDIN_FILENO, .events = POLLIN};
	int key;

	poll(&keyboard, 1, milliseconds);
	timeout(0);
	key = getch();
	/* Input that is ready and holds no key has ended, as when the terminal has gone. */
	return key == 'q' || key == 'Q' || (key == ERR && keyboard.revents != 0);
}
