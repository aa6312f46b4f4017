/* IPVS rewrites its servers' replies on their way through, also after their service has gone. */
#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "fwd/mirror/cause/checks.h"

/* Returns 1 if the file has more than its headings, 0 if not or if it is missing, or -errno. */
static int has_rows(const struct netns *netns, const char *path, unsigned headings)
{
	int fd = netns_open_file(netns, path, O_RDONLY);
	unsigned lines = 0;
	char text[512];
	ssize_t length;

	if (fd < 0)
		return fd == -ENOENT ? 0 : fd;
	length = read(fd, text, sizeof(text));
	length = length < 0 ? -errno : length;
	close(fd);
	for (ssize_t at = 0; at < length; at++)
		lines += text[at] == '\n';
	return length < 0 ? (int)length : lines > headings;
}

int check_ipvs(struct namespace_causes *causes, struct finding *finding)
{
	bool was_in_use = cause_text(&causes->findings[CHECK_IPVS].causes[IPV4]) != NULL;
	int result = has_rows(causes->netns, "/proc/thread-self/net/ip_vs", 3);

	/* Linux walks a large hash table for this one, so it is read only when it can have rows. */
	if (result == 0 && (was_in_use || !causes->has_run))
		result = has_rows(causes->netns, "/proc/thread-self/net/ip_vs_conn", 1);
	if (result > 0) {
		finding_set_both(finding, "IPVS has services or connections");
		memcpy(finding->input, finding->causes, sizeof(finding->input));
	}
	return result < 0 ? result : 0;
}
