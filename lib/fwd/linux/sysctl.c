#include "fwd/linux/sysctl.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "fwd/log.h"

#define IPV6_FORWARDING "ipv6/conf/all/forwarding"
#define MULTIPATH_USE_NEIGH "ipv4/fib_multipath_use_neigh"

/* Returns 1 if the switch was changed, 0 if it was already so or the kernel lacks it, or -errno. */
static int flip(const struct netns *netns, const char *name, bool on)
{
	char path[128], value = '0';
	int fd, result = 0;

	snprintf(path, sizeof(path), "/proc/sys/net/%s", name);
	fd = netns_open_file(netns, path, O_RDWR);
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

int sysctl_prepare_twin(const struct netns *netns, const char *name, struct error *error)
{
	static const char *const forms[] = {
		"ipv4/conf/%s/forwarding",
		"ipv4/conf/%s/ignore_routes_with_linkdown",
		"ipv6/conf/%s/forwarding",
		"ipv6/conf/%s/ignore_routes_with_linkdown",
	};
	int result = 0;

	for (size_t i = 0; result == 0 && i < sizeof(forms) / sizeof(*forms); i++) {
		char path[96];
		bool changed;

		snprintf(path, sizeof(path), forms[i], name);
		result = turn_on(netns, path, &changed, error);
	}
	return result;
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
	if (result != 0)
		return result;
	return turn_on(netns, MULTIPATH_USE_NEIGH, &undo->multipath_use_neigh, error);
}

void sysctl_restore_namespace(const struct netns *netns, const struct sysctl_undo *undo)
{
	if (undo->ipv6_forwarding)
		flip(netns, IPV6_FORWARDING, false);
	if (undo->multipath_use_neigh)
		flip(netns, MULTIPATH_USE_NEIGH, false);
}
