#include "control/listener.h"

#include <errno.h>
#include <grp.h>
#include <libgen.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "syntax/value.h"

static int new_socket(void)
{
	return socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
}

static int clear_path(const struct sockaddr_un *address, struct error *error)
{
	struct stat file;
	bool abandoned;
	int probe;

	if (lstat(address->sun_path, &file) != 0)
		return 0;
	if (!S_ISSOCK(file.st_mode))
		return error_set(
			error, EEXIST,
			"%s exists and is not a socket\n  set another path with `socket =` under [fwd]",
			address->sun_path);
	probe = new_socket();
	abandoned = connect(probe, (const struct sockaddr *)address, sizeof(*address)) != 0 &&
	            errno == ECONNREFUSED;
	close(probe);
	if (!abandoned)
		return error_set(
			error, EADDRINUSE,
			"the control socket %s is in use, or is not ours to use\n"
			"  stop the other fwd, or give each its own `socket =` under [fwd]",
			address->sun_path);
	unlink(address->sun_path);
	return 0;
}

static int bind_listener(struct control_listener *listener)
{
	struct sockaddr_un folder = listener->address;
	int fd = new_socket(), result = 0;
	mode_t mask;

	if (fd < 0)
		return -errno;
	/* Override fwd's umask, so that the socket's own mode decides who gets in. */
	mask = umask(0022);
	listener->made_folder = mkdir(dirname(folder.sun_path), 0755) == 0;
	umask(0177);
	if (bind(fd, (const struct sockaddr *)&listener->address, sizeof(listener->address)) != 0)
		result = -errno;
	umask(mask);
	if (result != 0) {
		close(fd);
		return result;
	}
	listener->fd = fd;
	return listen(fd, SOMAXCONN) == 0 ? 0 : -errno;
}

int control_listener_open(struct control_listener *listener, const char *path, struct error *error)
{
	int result;

	*listener = (struct control_listener){.fd = -1, .address.sun_family = AF_UNIX};
	snprintf(listener->address.sun_path, sizeof(listener->address.sun_path), "%s", path);
	result = clear_path(&listener->address, error);
	if (result != 0)
		return result;
	result = bind_listener(listener);
	if (result == 0)
		return 0;
	control_listener_close(listener);
	return error_set(error, -result,
	                 "cannot create the control socket %s: %s\n"
	                 "  run fwd as root, or set another path with `socket =` under [fwd]",
	                 path, strerror(-result));
}

void control_listener_close(struct control_listener *listener)
{
	if (listener->fd >= 0) {
		close(listener->fd);
		unlink(listener->address.sun_path);
	}
	if (listener->made_folder)
		rmdir(dirname(listener->address.sun_path));
}

int control_listener_share(const struct control_listener *listener, const char *group,
                           struct error *error)
{
	const struct number_range ids = {0, UINT32_MAX - 1, 0};
	const char *path = listener->address.sun_path;
	const struct group *entry;
	uint32_t id;

	if (group == NULL)
		return 0;
	entry = getgrnam(group);
	if (entry != NULL)
		id = entry->gr_gid;
	else if (value_number("socket_group", group, ids, &id, error) != 0)
		return error_set(error, ENOENT,
		                 "socket_group: this machine has no group `%.64s`\n"
		                 "  create it with: groupadd --system %.64s",
		                 group, group);
	if (lchown(path, -1, id) == 0 && chmod(path, 0660) == 0)
		return 0;
	return error_set(error, errno,
	                 "cannot give the control socket %s to the group %s: %m\n"
	                 "  run fwd with CAP_CHOWN, or as a member of that group",
	                 path, group);
}
