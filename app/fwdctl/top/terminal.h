/* Writing on the terminal from the top down, whatever its size, colours and character set. */
#pragma once

#include <stdbool.h>

enum ink {
	PLAIN,
	GOOD,
	COOL,
	WARM,
	BAD,
	HEADING
};

/* Returns 0, or -1 if it is not one that can be drawn on. */
int terminal_open(void);
void terminal_close(void);

/* Waits at most that long for a key, or a change of size. Returns whether the user quits. */
bool terminal_wait(int milliseconds);

/* Writes at the cursor, and never past the end of the line. */
void say(enum ink ink, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* These go down one line, or two. They return false at the bottom line, which is for the keys. */
bool next_line(void);
bool next_section(void);

/* A cell that is filled from below, from 0 to 8 eighths. */
void draw_cell(enum ink ink, int eighths);

/* Starts on the next line, and breaks between words and where the text does. */
void draw_paragraph(enum ink ink, const char *words);
