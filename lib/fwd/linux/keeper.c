#include "fwd/linux/keeper.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

#include "fwd/base/clock.h"
#include "fwd/linux/capabilities.h"

/* The keeper's only descriptors. */
enum {
	LIFELINE, /* a pipe that ends when fwd does */
	TWIN,
	DOOR,
	KEPT
};

/* A message of one byte, with room for a keepsake's descriptors. */
struct parcel {
	struct msghdr message;
	struct iovec data;
	char byte;
	_Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(struct keepsake))];
};

static struct msghdr *wrap(struct parcel *parcel)
{
	*parcel = (struct parcel){
		.message = {.msg_iov = &parcel->data,
	                    .msg_iovlen = 1,
	                    .msg_control = parcel->control,
	                    .msg_controllen = sizeof(parcel->control)},
		.data = {&parcel->byte, 1},
	};
	return &parcel->message;
}

static struct sockaddr_un door_of(const char *twin)
{
	struct sockaddr_un address = {.sun_family = AF_UNIX};

	snprintf(address.sun_path + 1, sizeof(address.sun_path) - 1, "fwd-keeper/%s", twin);
	return address;
}

/* Anyone in the namespace can knock, or put up a door. */
static bool is_own_user(int fd)
{
	struct ucred peer;

	return getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof(peer)}) == 0 &&
	       peer.uid == geteuid();
}

struct keepsake keeper_ask(const struct netns *netns, const char *twin)
{
	const struct timeval patience = {.tv_sec = 10};
	struct sockaddr_un address = door_of(twin);
	int fd = netns_socket(netns, AF_UNIX, SOCK_STREAM, 0);
	struct keepsake keepsake = {-1, -1};
	struct parcel parcel;

	if (fd < 0)
		return keepsake;
	setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof(patience));
	setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof(patience));
	if (connect(fd, (struct sockaddr *)&address, sizeof(address)) == 0 && is_own_user(fd) &&
	    recvmsg(fd, wrap(&parcel), MSG_CMSG_CLOEXEC) == 1 &&
	    parcel.message.msg_controllen == sizeof(parcel.control))
		memcpy(&keepsake, CMSG_DATA((struct cmsghdr *)parcel.control), sizeof(keepsake));
	close(fd);
	return keepsake;
}

static bool hand_over(int fd)
{
	struct parcel parcel;
	struct msghdr *message = wrap(&parcel);
	struct cmsghdr *header = (struct cmsghdr *)parcel.control;

	*header = (struct cmsghdr){CMSG_LEN(sizeof(struct keepsake)), SOL_SOCKET, SCM_RIGHTS};
	memcpy(CMSG_DATA(header), &(struct keepsake){TWIN, DOOR}, sizeof(struct keepsake));
	return is_own_user(fd) && sendmsg(fd, message, MSG_NOSIGNAL) == 1;
}

static _Noreturn void keep(unsigned seconds)
{
	struct pollfd waits[] = {{.fd = LIFELINE, .events = POLLIN},
	                         {.fd = DOOR, .events = POLLIN}};
	uint64_t until = UINT64_MAX;

	for (uint64_t now; (now = clock_now()) < until;) {
		bool is_in_use = waits[0].fd >= 0;
		int caller;

		poll(waits, 2,
		     is_in_use ? -1 : (int)((until - now) / NANOSECONDS_PER_MILLISECOND) + 1);
		if (waits[0].revents != 0) {
			waits[0].fd = -1;
			until = clock_now() + seconds * NANOSECONDS_PER_SECOND;
		} else if (waits[1].revents != 0 && (caller = accept(DOOR, NULL, NULL)) >= 0) {
			if (!is_in_use && hand_over(caller))
				break;
			close(caller);
		}
	}
	_exit(EXIT_SUCCESS);
}

/* It must not hold the control socket, another twin, or the pipe that carries the log. */
static void become_keeper(const int fds[KEPT])
{
	sigset_t none;

	/* The standard streams have these numbers, so none of `fds` does. */
	for (int number = 0; number < KEPT; number++)
		dup2(fds[number], number);
	closefrom(KEPT);
	capabilities_keep(0);
	setsid();
	prctl(PR_SET_NAME, "fwd-keeper");
	sigemptyset(&none);
	sigprocmask(SIG_SETMASK, &none, NULL);
}

/* Returns a descriptor, or -errno. */
static int open_door(const struct netns *netns, const char *twin)
{
	struct sockaddr_un address = door_of(twin);
	int fd = netns_socket(netns, AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0), result;

	if (fd < 0 ||
	    (bind(fd, (struct sockaddr *)&address, sizeof(address)) == 0 && listen(fd, 8) == 0))
		return fd;
	result = -errno;
	close(fd);
	return result;
}

/* The lifeline's writing end stays open for as long as this process lives. */
static pid_t fork_keeper(struct keepsake keepsake, unsigned seconds)
{
	int lifeline[2];
	pid_t keeper;

	if (pipe2(lifeline, O_CLOEXEC) < 0)
		return -errno;
	keeper = fork();
	if (keeper == 0) {
		become_keeper((int[KEPT]){lifeline[0], keepsake.twin_fd, keepsake.door_fd});
		keep(seconds);
	}
	keeper = keeper < 0 ? -errno : keeper;
	close(lifeline[0]);
	return keeper;
}

pid_t keeper_start(const struct netns *netns, const char *twin, struct keepsake keepsake,
                   unsigned seconds, struct error *error)
{
	pid_t keeper;

	if (keepsake.door_fd < 0)
		keepsake.door_fd = open_door(netns, twin);
	keeper = keepsake.door_fd < 0 ? keepsake.door_fd : fork_keeper(keepsake, seconds);
	if (keepsake.door_fd >= 0)
		close(keepsake.door_fd);
	if (keeper > 0)
		return keeper;
	return error_set(error, -keeper,
	                 "cannot start the process that keeps the twin: %s\n"
	                 "  raise the limits on processes and open files, or remove keep_twins",
	                 strerror(-keeper));
}

void keeper_dismiss(pid_t keeper)
{
	kill(keeper, SIGKILL);
	waitpid(keeper, NULL, 0);
}
