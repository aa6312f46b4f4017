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
	EXIT_PIPE, /* a pipe that ends when fwd does */
	TWIN,
	LISTENER,
	FD_COUNT
};

/* A message of one byte, with room for the held descriptors. */
struct message {
	struct msghdr header;
	struct iovec data;
	char byte;
	_Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(struct held_fds))];
};

static struct msghdr *init_message(struct message *message)
{
	*message = (struct message){
		.header = {.msg_iov = &message->data,
	                   .msg_iovlen = 1,
	                   .msg_control = message->control,
	                   .msg_controllen = sizeof(message->control)},
		.data = {&message->byte, 1},
	};
	return &message->header;
}

static struct sockaddr_un address_of(const char *twin)
{
	struct sockaddr_un address = {.sun_family = AF_UNIX};

	snprintf(address.sun_path + 1, sizeof(address.sun_path) - 1, "fwd-keeper/%s", twin);
	return address;
}

/* Checks the peer's user, since anyone can bind or connect to an abstract socket. */
static bool is_own_user(int fd)
{
	struct ucred peer;

	return getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof(peer)}) == 0 &&
	       peer.uid == geteuid();
}

struct held_fds keeper_ask(const struct netns *netns, const char *twin)
{
	const struct timeval patience = {.tv_sec = 10};
	struct sockaddr_un address = address_of(twin);
	int fd = netns_socket(netns, AF_UNIX, SOCK_STREAM, 0);
	struct held_fds held = {-1, -1};
	struct message message;

	if (fd < 0)
		return held;
	setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof(patience));
	setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof(patience));
	if (connect(fd, (struct sockaddr *)&address, sizeof(address)) == 0 && is_own_user(fd) &&
	    recvmsg(fd, init_message(&message), MSG_CMSG_CLOEXEC) == 1 &&
	    message.header.msg_controllen == sizeof(message.control))
		memcpy(&held, CMSG_DATA((struct cmsghdr *)message.control), sizeof(held));
	close(fd);
	return held;
}

static bool hand_over(int fd)
{
	struct message message;
	struct msghdr *header = init_message(&message);
	struct cmsghdr *rights = (struct cmsghdr *)message.control;

	*rights = (struct cmsghdr){CMSG_LEN(sizeof(struct held_fds)), SOL_SOCKET, SCM_RIGHTS};
	memcpy(CMSG_DATA(rights), &(struct held_fds){TWIN, LISTENER}, sizeof(struct held_fds));
	return is_own_user(fd) && sendmsg(fd, header, MSG_NOSIGNAL) == 1;
}

static _Noreturn void keep(unsigned seconds)
{
	struct pollfd waits[] = {{.fd = EXIT_PIPE, .events = POLLIN},
	                         {.fd = LISTENER, .events = POLLIN}};
	uint64_t until = UINT64_MAX;

	for (uint64_t now; (now = clock_now()) < until;) {
		bool is_in_use = waits[0].fd >= 0;
		int caller;

		poll(waits, 2,
		     is_in_use ? -1 : (int)((until - now) / NANOSECONDS_PER_MILLISECOND) + 1);
		if (waits[0].revents != 0) {
			waits[0].fd = -1;
			until = clock_now() + seconds * NANOSECONDS_PER_SECOND;
		} else if (waits[1].revents != 0 && (caller = accept(LISTENER, NULL, NULL)) >= 0) {
			if (!is_in_use && hand_over(caller))
				break;
			close(caller);
		}
	}
	_exit(EXIT_SUCCESS);
}

/* Closes all but `fds`: a keeper must not hold the control socket, another twin or the log. */
static void become_keeper(const int fds[FD_COUNT])
{
	sigset_t none;

	/* The standard streams have these numbers, so none of `fds` does. */
	for (int number = 0; number < FD_COUNT; number++)
		dup2(fds[number], number);
	closefrom(FD_COUNT);
	capabilities_keep(0);
	setsid();
	prctl(PR_SET_NAME, "fwd-keeper");
	sigemptyset(&none);
	sigprocmask(SIG_SETMASK, &none, NULL);
}

/* Returns a descriptor, or -errno. */
static int open_listener(const struct netns *netns, const char *twin)
{
	struct sockaddr_un address = address_of(twin);
	int fd = netns_socket(netns, AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0), result;

	if (fd < 0 ||
	    (bind(fd, (struct sockaddr *)&address, sizeof(address)) == 0 && listen(fd, 8) == 0))
		return fd;
	result = -errno;
	close(fd);
	return result;
}

/* Leaves the pipe's writing end open, so that the keeper sees it close when fwd ends. */
static pid_t fork_keeper(struct held_fds held, unsigned seconds)
{
	int exit_pipe[2];
	pid_t keeper;

	if (pipe2(exit_pipe, O_CLOEXEC) < 0)
		return -errno;
	keeper = fork();
	if (keeper == 0) {
		become_keeper((int[FD_COUNT]){exit_pipe[0], held.twin_fd, held.listener_fd});
		keep(seconds);
	}
	keeper = keeper < 0 ? -errno : keeper;
	close(exit_pipe[0]);
	return keeper;
}

pid_t keeper_start(const struct netns *netns, const char *twin, struct held_fds held,
                   unsigned seconds, struct error *error)
{
	pid_t keeper;

	if (held.listener_fd < 0)
		held.listener_fd = open_listener(netns, twin);
	keeper = held.listener_fd < 0 ? held.listener_fd : fork_keeper(held, seconds);
	if (held.listener_fd >= 0)
		close(held.listener_fd);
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
