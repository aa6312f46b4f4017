/* One line on standard error, beginning "fwd: ". For any thread but a worker. */
#pragma once

#include <stdbool.h>

void log_info(const char *format, ...) __attribute__((format(printf, 1, 2)));
void log_warning(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* From now on, a line is left out if whoever reads the log has stopped. */
void log_stop_waiting(void);

/* Whether a line can be written to `fd` at once. */
bool log_has_room(int fd);
