#include "fwd/base/log.h"

#include <poll.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <unistd.h>

static atomic_bool may_wait = true;

void log_stop_waiting(void)
{
	may_wait = false;
}

bool log_has_room(int fd)
{
	return poll(&(struct pollfd){.fd = fd, .events = POLLOUT}, 1, 0) != 0;
}

static void write_line(const char *level, const char *format, va_list arguments)
{
	char text[2048];

	vsnprintf(text, sizeof(text), format, arguments);
	if (may_wait || log_has_room(STDERR_FILENO))
		fprintf(stderr, "fwd: %s%s\n", level, text);
}

void log_info(const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	write_line("", format, arguments);
	va_end(arguments);
}

void log_warning(const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	write_line("warning: ", format, arguments);
	va_end(arguments);
}
