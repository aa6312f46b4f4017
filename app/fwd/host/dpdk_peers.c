#include "host/dpdk_peers.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/time.h>
#include <sys/un.h>
#include <unistd.h>

#include "fwd/base/log.h"

static const struct timeval PATIENCE = {.tv_sec = 1};

/* As the EAL chooses it. */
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
	setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &PATIENCE, sizeof(PATIENCE));
	setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &PATIENCE, sizeof(PATIENCE));
	if (connect(fd, (const struct sockaddr *)address, sizeof(*address)) != 0 ||
	    recv(fd, &greeting, sizeof(greeting), 0) < 0)
		result = -errno;
	close(fd);
	return result;
}

/* The sockets are numbered, and DPDK stops at the first that nobody holds. */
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
