#include "snmp/subagent.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "fwd/base/log.h"

#define PROGRAM "fwd-snmp"

enum {
	FAILURES_LOGGED = 10
};

struct program_path {
	char text[PATH_MAX + sizeof(PROGRAM)];
};

/* It lies beside fwd, both where that is built and where it is installed. */
static struct program_path find_program(void)
{
	struct program_path path = {0};
	char *slash = readlink("/proc/self/exe", path.text, PATH_MAX - 1) > 0
	                      ? strrchr(path.text, '/')
	                      : NULL;

	memcpy(slash != NULL ? slash + 1 : path.text, PROGRAM, sizeof(PROGRAM));
	return path;
}

int subagent_check(const char *agentx, struct error *error)
{
	const struct program_path path = find_program();

	if (*agentx == '\0' || access(path.text, X_OK) == 0)
		return 0;
	return error_set(error, errno,
	                 "[snmp] needs %.200s: %s\n  install it beside fwd, or remove the section",
	                 path.text, strerror(errno));
}

/* A file under /proc/net has another inode in each namespace, and anyone may ask for a process's.
 */
static unsigned long namespace_mark(const struct netns *netns)
{
	const int fd = netns_open_file(netns, "/proc/thread-self/net/dev", O_RDONLY);
	struct stat status = {0};

	if (fd >= 0) {
		fstat(fd, &status);
		close(fd);
	}
	return status.st_ino;
}

/* Returns 0 or an errno. The program gets none of the descriptors of twins and devices. */
static int spawn(struct subagent *subagent)
{
	struct program_path path = find_program();
	char parent[16], mark[24];
	char *const arguments[] = {path.text,        parent, (char *)subagent->control_socket,
	                           subagent->agentx, mark,   NULL};
	posix_spawn_file_actions_t actions;
	int code = posix_spawn_file_actions_init(&actions);

	if (code != 0)
		return code;
	snprintf(parent, sizeof(parent), "%d", getpid());
	snprintf(mark, sizeof(mark), "%lu", namespace_mark(subagent->netns));
	code = posix_spawn_file_actions_addclosefrom_np(&actions, STDERR_FILENO + 1)
	               ?: posix_spawn(&subagent->pid, path.text, &actions, NULL, arguments,
	                              (char *const[]){NULL});
	posix_spawn_file_actions_destroy(&actions);
	return code;
}

static void report_failure(struct subagent *subagent, const char *what, const char *cause)
{
	if (subagent->failures == FAILURES_LOGGED)
		return;
	subagent->failures++;
	log_warning("snmp: " PROGRAM " %s: %s\n  fwd starts it again every second%s", what, cause,
	            subagent->failures == FAILURES_LOGGED ? ", from now on in silence" : "");
}

void subagent_tick(struct subagent *subagent)
{
	int status = 0, code;

	if (subagent->agentx[0] == '\0' ||
	    (subagent->pid != 0 && waitpid(subagent->pid, &status, WNOHANG) == 0))
		return;
	if (subagent->pid != 0)
		report_failure(subagent, "has ended",
		               WIFSIGNALED(status) ? strsignal(WTERMSIG(status)) : "it failed");
	code = spawn(subagent);
	if (code != 0) {
		subagent->pid = 0;
		report_failure(subagent, "cannot start", strerror(code));
	}
}

void subagent_configure(struct subagent *subagent, const char *agentx)
{
	if (strcmp(agentx, subagent->agentx) == 0)
		return;
	/* It needs no goodbye: snmpd forgets a subagent whose socket has closed. */
	if (subagent->pid != 0 && kill(subagent->pid, SIGKILL) == 0) {
		while (waitpid(subagent->pid, NULL, 0) < 0 && errno == EINTR)
			;
	}
	subagent->pid = 0;
	subagent->failures = 0;
	snprintf(subagent->agentx, sizeof(subagent->agentx), "%s", agentx);
	subagent_tick(subagent);
}
