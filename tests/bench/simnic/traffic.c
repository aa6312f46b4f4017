#include "traffic.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

static void *map_named_by(const char *variable, int protection, size_t least, size_t *size)
{
	const char *path = getenv(variable);
	int fd = path != NULL ? open(path, protection & PROT_WRITE ? O_RDWR : O_RDONLY) : -1;
	void *map = MAP_FAILED;
	struct stat status;

	if (fd >= 0 && fstat(fd, &status) == 0 && (size_t)status.st_size >= least)
		map = mmap(NULL, status.st_size, protection, MAP_SHARED | MAP_POPULATE, fd, 0);
	if (map == MAP_FAILED) {
		fprintf(stderr, "simnic: %s must name a file of %zu bytes or more\n", variable,
		        least);
		exit(2);
	}
	close(fd);
	*size = status.st_size;
	return map;
}

struct traffic map_traffic(void)
{
	size_t size;
	const struct traffic_file *file = map_named_by("SIMNIC_TRAFFIC", PROT_READ,
	                                               sizeof(*file) + sizeof(struct flow), &size);
	size_t flows = (size_t)PORTS * file->flows_per_port;
	const bool ipv6 = frame_is_ipv6(file->templates[0][0]);
	const size_t each = file->has_whole_frames
	                            ? (size_t)2 * whole_layout_of(ipv6).slot
	                            : sizeof(struct flow) + file->has_sources * sizeof(uint32_t);
	struct traffic traffic = {.file = file, .mix = MIXED};
	unsigned kinds = 0;

	if (size != sizeof(*file) + flows * each) {
		fputs("simnic: SIMNIC_TRAFFIC's size contradicts its header\n", stderr);
		exit(2);
	}
	if (file->has_whole_frames) {
		traffic.whole_frames = (const uint8_t *)file->flows;
		traffic.mix = ipv6 ? ONLY_IPV6 : ONLY_IPV4;
		return traffic;
	}
	if (file->has_sources) {
		traffic.sources = (const uint32_t *)&file->flows[flows];
		return traffic;
	}
	for (size_t i = 0; i < flows; i++)
		kinds |= 1u << (file->flows[i].tag >> TAG_KIND_SHIFT);
	if (kinds == 1u << ONLY_IPV4)
		traffic.mix = ONLY_IPV4;
	else if (kinds == 1u << ONLY_IPV6)
		traffic.mix = ONLY_IPV6;
	return traffic;
}

volatile struct panel *map_panel(void)
{
	size_t size;

	return map_named_by("SIMNIC_PANEL", PROT_READ | PROT_WRITE, sizeof(struct panel), &size);
}
