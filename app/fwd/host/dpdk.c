#include "host/dpdk.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/time.h>
#include <sys/un.h>
#include <unistd.h>

#include <rte_common.h>
#include <rte_log.h>

#include "fwd/base/log.h"

static const struct timeval TIMEOUT = {.tv_sec = 1};

/* DPDK's runtime directory, chosen as the EAL chooses it. */
static const char *runtime_folder(void)
{
	const char *usual = getuid() == 0 ? "/var/run" : getenv("XDG_RUNTIME_DIR");

	return getenv("RUNTIME_DIRECTORY") ?: usual ?: "/tmp";
}

/* Returns 0 once the program has greeted or hung up, or -errno. */
static int call(const struct sockaddr_un *address)
{
	int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0), result = 0;
	char greeting;

	if (fd < 0)
		return -errno;
	setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &TIMEOUT, sizeof(TIMEOUT));
	setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &TIMEOUT, sizeof(TIMEOUT));
	if (connect(fd, (const struct sockaddr *)address, sizeof(*address)) != 0 ||
	    recv(fd, &greeting, sizeof(greeting), 0) < 0)
		result = -errno;
	close(fd);
	return result;
}

/* Tries the numbered sockets in turn, up to the first that nobody holds, as DPDK does. */
bool dpdk_peers_answer(void)
{
	struct sockaddr_un address = {.sun_family = AF_UNIX};
	int result = 0;

	for (unsigned number = 0; result == 0; number++) {
		size_t length = snprintf(address.sun_path, sizeof(address.sun_path),
		                         "%s/dpdk/rte/dpdk_telemetry.v2%s%.0u", runtime_folder(),
		                         number > 0 ? ":" : "", number);

		result = length < sizeof(address.sun_path) ? call(&address) : -ENAMETOOLONG;
	}
	if (result != -EAGAIN)
		return true;
	log_warning("DPDK telemetry is off, as the program that has %s does not answer\n"
	            "  resume or end that program, and restart fwd",
	            address.sun_path);
	return false;
}

/*
 * Messages to drop. The EAL tries MSI-X even on a chip that has none, such as the 82540EM, and
 * polling needs no interrupts. virtio is asked for RSS only to make it empty its rings, and fwd has
 * its own message for a configuration that is refused.
 */
static const char *const harmless[] = {
	"Error enabling MSI-X interrupts",
	"Error disabling MSI-X interrupts",
	"RSS support requested but not supported by the device",
	" dev_configure = -95",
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
