#include "host/dpdk_log.h"

#include <stdio.h>
#include <string.h>

#include <rte_common.h>
#include <rte_log.h>

#include "fwd/base/log.h"

/* The EAL tries MSI-X even on a chip that has none, such as the 82540EM. Polling needs none. */
static const char *const harmless[] = {
	"Error enabling MSI-X interrupts",
	"Error disabling MSI-X interrupts",
};

static void log_line(const char *line, size_t length)
{
	for (size_t i = 0; i < RTE_DIM(harmless); i++) {
		if (memmem(line, length, harmless[i], strlen(harmless[i])) != NULL)
			return;
	}
	if (length > 0)
		log_info("dpdk: %.*s", (int)length, line);
}

static ssize_t write_lines(void *cookie __rte_unused, const char *text, size_t size)
{
	for (const char *line = text, *end; line < text + size; line = end + 1) {
		end = memchr(line, '\n', text + size - line);
		if (end == NULL)
			end = text + size;
		log_line(line, end - line);
	}
	return size;
}

void dpdk_log_redirect(void)
{
	/* If this fails, DPDK keeps its own stream. */
	rte_openlog_stream(fopencookie(NULL, "w", (cookie_io_functions_t){.write = write_lines}));
}
