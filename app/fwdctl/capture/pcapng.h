/*
 * Writes pcapng (draft-ietf-opsawg-pcapng), with an interface for each port, and on each packet
 * its direction and any reason as a comment. libpcap reads this format, but cannot write it.
 */
#pragma once

#include <stdbool.h>

#include "capture/packet.h"

struct pcapng {
	int fd;
	uint64_t size_max;
	uint64_t written; /* bytes; always whole blocks */
	uint64_t packets; /* those written, and those waiting */
	size_t used;
	_Alignas(4) uint8_t buffer[256 << 10];
};

/* `file` is zeroed but for `fd` and `size_max`. `legend` is fwd's result. */
void pcapng_begin(struct pcapng *file, const json_t *legend);

/* Returns 1, or 0 if the packet would pass `size_max`, or what pcapng_flush() failed with. */
int pcapng_add(struct pcapng *file, const struct captured_packet *packet);

/*
 * Returns 0 or -errno. After a failure, as on a full disk, a file is cut back to its last whole
 * block.
 */
int pcapng_flush(struct pcapng *file);
