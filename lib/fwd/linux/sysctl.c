#include "fwd/linux/sysctl.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "fwd/packet/flow_field.h"

enum {
	HASH_POLICY_ADDRESSES = 0,
	HASH_POLICY_PORTS = 1,
	HASH_POLICY_CUSTOM = 3,
};

static int open_sysctl(const struct netns *netns, const char *name, int flags)
{
	char path[128];

	snprintf(path, sizeof(path), "/proc/sys/net/%s", name);
	return netns_open_file(netns, path, flags);
}

unsigned sysctl_read(const struct netns *netns, const char *name, unsigned otherwise)
{
	int fd = open_sysctl(netns, name, O_RDONLY);
	char text[16] = "";

	if (fd < 0)
		return otherwise;
	if (read(fd, text, sizeof(text) - 1) > 0)
		otherwise = strtoul(text, NULL, 10);
	close(fd);
	return otherwise;
}

/* Where Linux would look inside a tunnel, the outer header stands for all the flows within. */
uint8_t sysctl_flow_fields(const struct netns *netns, enum ip_family family)
{
	const unsigned addresses = FLOW_SOURCE | FLOW_DESTINATION;
	const unsigned ports = FLOW_PROTOCOL | FLOW_SOURCE_PORT | FLOW_DESTINATION_PORT;
	const int version = family == IPV4 ? 4 : 6;
	unsigned policy, chosen;
	char name[48];

	snprintf(name, sizeof(name), "ipv%d/fib_multipath_hash_policy", version);
	policy = sysctl_read(netns, name, HASH_POLICY_ADDRESSES);
	if (policy == HASH_POLICY_PORTS)
		return addresses | ports;
	snprintf(name, sizeof(name), "ipv%d/fib_multipath_hash_fields", version);
	chosen = policy == HASH_POLICY_CUSTOM ? sysctl_read(netns, name, 0) : 0;
	chosen &= addresses | ports | FLOW_LABEL;
	if (chosen != 0)
		return chosen;
	return family == IPV4 ? addresses : addresses | FLOW_PROTOCOL | FLOW_LABEL;
}

int sysctl_write(const struct netns *netns, const char *name, unsigned value)
{
	int fd = open_sysctl(netns, name, O_WRONLY), result;

	if (fd < 0)
		return fd;
	result = dprintf(fd, "%u", value) < 0 ? -errno : 0;
	close(fd);
	return result;
}
