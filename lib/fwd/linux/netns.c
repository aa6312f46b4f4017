#include "fwd/linux/netns.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#define NAMES "/run/netns"
#define OWN_NAMESPACE "/proc/thread-self/ns/net"

static int enter(const struct netns *netns)
{
	return netns->is_other ? setns(netns->fd, CLONE_NEWNET) : 0;
}

/* Passes on the result of a system call made inside, as a value or -errno. */
static int leave(const struct netns *netns, int result)
{
	if (result < 0)
		result = -errno;
	if (netns->is_other && setns(netns->home_fd, CLONE_NEWNET) != 0)
		abort();
	return result;
}

/* Makes /run/netns a shared mount, as `ip netns` does, so that every mount namespace sees it. */
static int share_names(void)
{
	if (mkdir(NAMES, 0755) != 0 && errno != EEXIST)
		return -errno;
	if (mount("", NAMES, "none", MS_SHARED | MS_REC, NULL) == 0)
		return 0;
	if (errno != EINVAL || mount(NAMES, NAMES, "none", MS_BIND | MS_REC, NULL) != 0 ||
	    mount("", NAMES, "none", MS_SHARED | MS_REC, NULL) != 0)
		return -errno;
	return 0;
}

static int create(struct netns *netns)
{
	int result = share_names();

	if (result != 0)
		return result;
	if (mknod(netns->path, S_IFREG, 0) != 0 && errno != EEXIST)
		return -errno;
	netns->created = true;
	if (unshare(CLONE_NEWNET) != 0)
		return -errno;
	return leave(netns, mount(OWN_NAMESPACE, netns->path, "none", MS_BIND, NULL));
}

static bool is_namespace(const char *path)
{
	struct statfs info;

	return statfs(path, &info) == 0 && info.f_type == NSFS_MAGIC;
}

bool netns_exists(const char *name)
{
	char path[PATH_MAX];

	snprintf(path, sizeof(path), NAMES "/%s", name != NULL ? name : "");
	return name == NULL || access(path, F_OK) == 0 || errno != ENOENT;
}

int netns_open(struct netns *netns, const char *name, struct error *error)
{
	int result = 0;

	*netns = (struct netns){.fd = -1, .home_fd = -1, .is_other = name != NULL};
	if (name == NULL)
		return 0;
	snprintf(netns->path, sizeof(netns->path), NAMES "/%s", name);
	netns->home_fd = open(OWN_NAMESPACE, O_RDONLY | O_CLOEXEC);
	if (netns->home_fd < 0)
		result = -errno;
	else if (!is_namespace(netns->path))
		result = create(netns);
	if (result == 0) {
		netns->fd = open(netns->path, O_RDONLY | O_CLOEXEC);
		result = netns->fd < 0 || enter(netns) != 0 ? -errno : leave(netns, 0);
	}
	if (result == 0)
		return 0;
	netns_close(netns, true);
	return error_set(error, -result,
	                 "cannot use the network namespace %s: %s\n"
	                 "  run fwd as root, or with CAP_SYS_ADMIN and CAP_NET_ADMIN",
	                 name, strerror(-result));
}

void netns_close(struct netns *netns, bool undo)
{
	if (!netns->is_other)
		return;
	if (netns->fd >= 0)
		close(netns->fd);
	if (netns->home_fd >= 0)
		close(netns->home_fd);
	if (undo && netns->created) {
		umount2(netns->path, MNT_DETACH);
		unlink(netns->path);
	}
	netns->is_other = false;
}

int netns_socket(const struct netns *netns, int domain, int type, int protocol)
{
	if (enter(netns) != 0)
		return -errno;
	return leave(netns, socket(domain, type | SOCK_CLOEXEC, protocol));
}

int netns_open_file(const struct netns *netns, const char *path, int flags)
{
	if (enter(netns) != 0)
		return -errno;
	return leave(netns, open(path, flags | O_CLOEXEC));
}

int netns_run(const struct netns *netns, int (*function)(void *context), void *context)
{
	int result;

	if (enter(netns) != 0)
		return -errno;
	result = function(context);
	leave(netns, 0);
	return result;
}

static int read_boot_id(struct netns_id *id)
{
	int fd = open("/proc/sys/kernel/random/boot_id", O_RDONLY | O_CLOEXEC), result;

	if (fd < 0)
		return -errno;
	result = read(fd, id->boot, sizeof(id->boot) - 1) < 0 ? -errno : 0;
	close(fd);
	return result;
}

static int read_inode_and_cookie(void *context)
{
	struct netns_id *id = context;
	int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0), result = 0;
	socklen_t size = sizeof(id->cookie);
	struct stat status;

	if (fd < 0)
		return -errno;
	if (getsockopt(fd, SOL_SOCKET, SO_NETNS_COOKIE, &id->cookie, &size) == 0 &&
	    stat(OWN_NAMESPACE, &status) == 0)
		id->inode = status.st_ino;
	else
		result = -errno;
	close(fd);
	return result;
}

int netns_identify(const struct netns *netns, struct netns_id *id)
{
	struct stat folder;

	*id = (struct netns_id){0};
	if (netns->path[0] != '\0' && stat(NAMES, &folder) == 0) {
		id->folder_device = folder.st_dev;
		id->folder_inode = folder.st_ino;
		snprintf(id->name, sizeof(id->name), "%s", netns->path + strlen(NAMES "/"));
	}
	return read_boot_id(id) ?: netns_run(netns, read_inode_and_cookie, id);
}

static bool has_lost_its_name(const struct netns_id *id)
{
	char path[PATH_MAX];
	struct stat status;

	if (id->name[0] == '\0' || stat(NAMES, &status) != 0 ||
	    status.st_dev != id->folder_device || status.st_ino != id->folder_inode)
		return false;
	snprintf(path, sizeof(path), NAMES "/%.*s", NAME_MAX, id->name);
	if (stat(path, &status) != 0)
		return errno == ENOENT;
	return is_namespace(path) && status.st_ino != id->inode;
}

bool netns_is_gone(const struct netns_id *earlier, const struct netns_id *current)
{
	if (memcmp(earlier->boot, current->boot, sizeof(earlier->boot)) != 0)
		return true;
	return earlier->cookie != current->cookie &&
	       (earlier->inode == current->inode || has_lost_its_name(earlier));
}

struct netns_prefix netns_command_prefix(const struct netns *netns)
{
	struct netns_prefix prefix = {""};

	if (netns->path[0] != '\0')
		snprintf(prefix.text, sizeof(prefix.text), "ip netns exec %s ",
		         netns->path + strlen(NAMES "/"));
	return prefix;
}
