#include "fwd/linux/tap_identity.h"

#include <fcntl.h>
#include <linux/if_tun.h>
#include <net/if.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <unistd.h>

/* Closes the descriptor. Gives 0 for one that could not be opened. */
static ino_t namespace_number(int fd)
{
	struct stat status = {0};

	if (fd >= 0) {
		fstat(fd, &status);
		close(fd);
	}
	return status.st_ino;
}

static bool has_moved_out(int fd, const struct netns *netns)
{
	ino_t there = namespace_number(ioctl(fd, TUNGETDEVNETNS));
	ino_t here = namespace_number(netns_open_file(netns, "/proc/thread-self/ns/net", O_RDONLY));

	return there != 0 && here != 0 && there != here;
}

/* Compares name and namespace, since a TAP's descriptor tells no ifindex. */
bool tap_is_link(int fd, const struct netns *netns, struct netlink *netlink,
                 const struct link *link)
{
	struct ifreq tap;
	struct link now;

	if (ioctl(fd, TUNGETIFF, &tap) != 0 || has_moved_out(fd, netns))
		return false;
	/* If the names differ, ask again: it may have been renamed since `link` was read. */
	return strcmp(tap.ifr_name, link->name) == 0 ||
	       (link_query(netlink, link->ifindex, &now) == 0 &&
	        strcmp(tap.ifr_name, now.name) == 0);
}
