/*
 * The error convention: a function returns 0 or -errno and, where an operator will read about the
 * failure, fills a struct error with its cause and, on an indented second line, its cure.
 */
#pragma once

struct error {
	char text[1024];
};

void error_format(struct error *error, const char *format, ...)
	__attribute__((format(printf, 2, 3)));

/* Puts context, such as "fwd.conf:12: ", before the text. */
void error_prefix(struct error *error, const char *format, ...)
	__attribute__((format(printf, 2, 3)));

/* Sets the text and gives -code, for `return error_set(error, EINVAL, ...)`. */
#define error_set(error, code, ...) \
	({ \
		int error_code = (code); \
		error_format(error, __VA_ARGS__); \
		-error_code; \
	})
