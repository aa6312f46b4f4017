#include "fwd/mirror/cause/cause.h"

#include <stdarg.h>
#include <stdio.h>

void cause_set(struct cause *cause, const char *format, ...)
{
	va_list arguments;

	if (cause_text(cause) != NULL)
		return;
	va_start(arguments, format);
	vsnprintf(cause->text, sizeof(cause->text), format, arguments);
	va_end(arguments);
}

void cause_inherit(struct cause *cause, const char *text)
{
	if (text != NULL)
		cause_set(cause, "%s", text);
}
