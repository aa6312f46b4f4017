#include "fwd/linux/bpf_watcher.h"

#include <errno.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "fwd/linux/capabilities.h"
#include "fwd/linux/priority.h"

struct watcher_answer {
	int result;
	struct netfilter_links links;
};

static _Noreturn void serve(int fd)
{
	const struct netns own = {.fd = -1, .home_fd = -1};
	struct watcher_answer answer = {0};
	char question;

	dup2(fd, STDIN_FILENO);
	closefrom(STDIN_FILENO + 1);
	prctl(PR_SET_NAME, "fwd-bpf-watcher");
	priority_raise(NICENESS_CONTROL);
	capabilities_keep(CAPABILITY(CAP_SYS_ADMIN) | CAPABILITY(CAP_NET_ADMIN));
	while (recv(STDIN_FILENO, &question, sizeof(question), 0) > 0) {
		answer.result = netfilter_links_refresh(&answer.links, &own);
		send(STDIN_FILENO, &answer, sizeof(answer), MSG_NOSIGNAL);
	}
	_exit(0);
}

static int cannot_start(int code, struct error *error)
{
	return error_set(error, code,
	                 "cannot start the process that watches for BPF programs: %s\n"
	                 "  raise the limits on processes and open files",
	                 strerror(code));
}

int bpf_watcher_start(struct bpf_watcher *watcher, struct error *error)
{
	const struct timeval patience = {.tv_sec = 1};
	int ends[2], code;
	pid_t pid;

	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) != 0)
		return cannot_start(errno, error);
	pid = fork();
	if (pid == 0)
		serve(ends[1]);
	code = errno;
	close(ends[1]);
	if (pid < 0) {
		close(ends[0]);
		return cannot_start(code, error);
	}
	setsockopt(ends[0], SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof(patience));
	*watcher = (struct bpf_watcher){.pid = pid, .fd = ends[0]};
	return 0;
}

void bpf_watcher_stop(struct bpf_watcher *watcher)
{
	if (watcher->pid == 0)
		return;
	close(watcher->fd);
	kill(watcher->pid, SIGKILL);
	waitpid(watcher->pid, NULL, 0);
	watcher->pid = 0;
}

int bpf_watcher_ask(struct bpf_watcher *watcher, struct netfilter_links *links)
{
	struct watcher_answer answer;
	ssize_t size;

	/* After a question that went unanswered, wait no more until its late answer has come. */
	if (watcher->is_late && recv(watcher->fd, &answer, sizeof(answer), MSG_DONTWAIT) < 0)
		return -ETIMEDOUT;
	watcher->is_late = false;
	if (send(watcher->fd, "?", 1, MSG_NOSIGNAL) < 0)
		return -errno;
	size = TEMP_FAILURE_RETRY(recv(watcher->fd, &answer, sizeof(answer), 0));
	watcher->is_late = size < 0 && errno == EAGAIN;
	if (size != sizeof(answer))
		return watcher->is_late ? -ETIMEDOUT : -EPIPE;
	*links = answer.links;
	return answer.result;
}
