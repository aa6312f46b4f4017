#include "fwd/linux/sysctl.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <rte_common.h>

#include "fwd/base/log.h"
#include "fwd/packet/flow_field.h"

#define IPV6_FORWARDING "ipv6/conf/all/forwarding"
#define IPV4_DEFAULT_FORWARDING "ipv4/conf/default/forwarding"
#define MULTIPATH_USE_NEIGH "ipv4/fib_multipath_use_neigh"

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

static unsigned read_number(const struct netns *netns, const char *name, unsigned otherwise)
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
	policy = read_number(netns, name, HASH_POLICY_ADDRESSES);
	if (policy == HASH_POLICY_PORTS)
		return addresses | ports;
	snprintf(name, sizeof(name), "ipv%d/fib_multipath_hash_fields", version);
	chosen = policy == HASH_POLICY_CUSTOM ? read_number(netns, name, 0) : 0;
	chosen &= addresses | ports | FLOW_LABEL;
	if (chosen != 0)
		return chosen;
	return family == IPV4 ? addresses : addresses | FLOW_PROTOCOL | FLOW_LABEL;
}

/* Returns 1 if the switch was changed, 0 if it was already so or the kernel lacks it, or -errno. */
static int flip(const struct netns *netns, const char *name, bool on)
{
	int fd = open_sysctl(netns, name, O_RDWR), result = 0;
	char value = '0';

	if (fd < 0)
		return fd == -ENOENT ? 0 : fd;
	if (pread(fd, &value, 1, 0) < 0)
		result = -errno;
	else if ((value != '0') != on)
		result = pwrite(fd, on ? "1" : "0", 1, 0) < 0 ? -errno : 1;
	close(fd);
	return result;
}

static int turn_on(const struct netns *netns, const char *name, bool *changed, struct error *error)
{
	int result = flip(netns, name, true);

	if (result < 0)
		return error_set(
			error, -result,
			"cannot set net/%s: %s\n  run fwd as root, with /proc/sys writable", name,
			strerror(-result));
	*changed = result;
	if (*changed)
		log_info("set net/%s = 1", name);
	return 0;
}

static const char *const twin_switches[] = {
	"ipv4/conf/%s/forwarding",
	"ipv4/conf/%s/ignore_routes_with_linkdown",
	"ipv6/conf/%s/forwarding",
	"ipv6/conf/%s/ignore_routes_with_linkdown",
};

int sysctl_prepare_twin(const struct netns *netns, const char *name, unsigned *changed,
                        struct error *error)
{
	int result = 0;

	for (size_t i = 0; result == 0 && i < RTE_DIM(twin_switches); i++) {
		bool was_off = false;
		char path[96];

		snprintf(path, sizeof(path), twin_switches[i], name);
		result = turn_on(netns, path, &was_off, error);
		*changed |= was_off ? 1u << i : 0;
	}
	return result;
}

void sysctl_restore_twin(const struct netns *netns, const char *name, unsigned changed)
{
	for (size_t i = 0; i < RTE_DIM(twin_switches); i++) {
		char path[96];

		snprintf(path, sizeof(path), twin_switches[i], name);
		if (changed >> i & 1)
			flip(netns, path, false);
	}
}

int sysctl_prepare_namespace(const struct netns *netns, bool shared, struct sysctl_undo *undo,
                             struct error *error)
{
	int result = turn_on(netns, IPV6_FORWARDING, &undo->ipv6_forwarding, error);

	if (undo->ipv6_forwarding && shared)
		log_warning(
			"IPv6 forwarding is now on for this namespace's other interfaces too, "
			"and they will ignore router advertisements\n"
			"  to leave them alone, give the twins their own namespace: netns = NAME");
	/* So that a VLAN made later forwards IPv4, as it does IPv6. */
	if (result == 0 && !shared)
		result = turn_on(netns, IPV4_DEFAULT_FORWARDING, &undo->ipv4_default_forwarding,
		                 error);
	if (result != 0)
		return result;
	return turn_on(netns, MULTIPATH_USE_NEIGH, &undo->multipath_use_neigh, error);
}

void sysctl_restore_namespace(const struct netns *netns, const struct sysctl_undo *undo)
{
	if (undo->ipv6_forwarding)
		flip(netns, IPV6_FORWARDING, false);
	if (undo->ipv4_default_forwarding)
		flip(netns, IPV4_DEFAULT_FORWARDING, false);
	if (undo->multipath_use_neigh)
		flip(netns, MULTIPATH_USE_NEIGH, false);
}
