#include "fwd/linux/keeper.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

static int compare_fds(const void *a, const void *b)
{
	return *(const int *)a - *(const int *)b;
}

/* It must not hold the control socket, a twin's real queue, or the pipe that carries the log. */
static void close_all_but(int *fds, unsigned count)
{
	unsigned next = 0;

	qsort(fds, count, sizeof(*fds), compare_fds);
	for (unsigned i = 0; i < count; next = fds[i++] + 1) {
		while (next < (unsigned)fds[i])
			close(next++);
	}
	closefrom(next);
}

/* The first of `fds` is a pipe, which ends when fwd does. */
static _Noreturn void keep(int *fds, unsigned count, unsigned seconds)
{
	int lifeline = fds[0];
	sigset_t none;
	char nothing;

	close_all_but(fds, count);
	setsid();
	prctl(PR_SET_NAME, "fwd-keeper");
	sigemptyset(&none);
	sigprocmask(SIG_SETMASK, &none, NULL);
	while (read(lifeline, &nothing, 1) < 0 && errno == EINTR)
		continue;
	while (seconds > 0)
		seconds = sleep(seconds);
	_exit(EXIT_SUCCESS);
}

static int refuse(int code, struct error *error)
{
	return error_set(error, code,
	                 "cannot start the process that keeps the twins: %s\n"
	                 "  raise the limits on processes and open files, or remove keep_twins",
	                 strerror(code));
}

pid_t keeper_start(const struct netns *netns, const struct twin *twins, unsigned count,
                   unsigned seconds, struct error *error)
{
	int fds[1 + PORTS_MAX], lifeline[2];
	unsigned held = 0;
	pid_t result = 0;

	if (pipe2(lifeline, O_CLOEXEC) < 0)
		return refuse(errno, error);
	fds[held++] = lifeline[0];
	for (unsigned i = 0; result >= 0 && i < count; i++) {
		if (twins[i].borrowed)
			continue;
		result = twin_open_spare(&twins[i], netns);
		if (result >= 0)
			fds[held++] = result;
	}
	if (result >= 0) {
		result = fork();
		if (result == 0)
			keep(fds, held, seconds);
		result = result < 0 ? -errno : result;
	}
	for (unsigned i = 0; i < held; i++)
		close(fds[i]);
	/* The writing end stays open for as long as this process lives. */
	if (result > 0)
		return result;
	close(lifeline[1]);
	return refuse(-result, error);
}

void keeper_dismiss(pid_t keeper)
{
	kill(keeper, SIGKILL);
	waitpid(keeper, NULL, 0);
}
