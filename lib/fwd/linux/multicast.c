#include "fwd/linux/multicast.h"

#include <errno.h>
#include <fcntl.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* A line has the ifindex, a name, two counts, and the address in hexadecimal. */
static void read_line(const char *line, multicast_reader *reader, void *context)
{
	const char *space = strrchr(line, ' ');
	uint8_t mac[MAC_BYTES];
	uint64_t address;
	char *end;

	if (space == NULL)
		return;
	address = strtoull(space + 1, &end, 16);
	if (end - (space + 1) != 2 * (ptrdiff_t)MAC_BYTES)
		return;
	for (int i = MAC_BYTES - 1; i >= 0; i--, address >>= 8)
		mac[i] = address;
	reader((int)strtol(line, NULL, 10), mac, context);
}

int multicast_list(const struct netns *netns, multicast_reader *reader, void *context)
{
	int fd = netns_open_file(netns, "/proc/thread-self/net/dev_mcast", O_RDONLY), result;
	char line[256];
	FILE *file;

	if (fd < 0)
		return fd;
	file = fdopen(fd, "r");
	if (file == NULL) {
		close(fd);
		return -ENOMEM;
	}
	while (fgets(line, sizeof(line), file) != NULL)
		read_line(line, reader, context);
	result = ferror(file) ? -EIO : 0;
	fclose(file);
	return result;
}
