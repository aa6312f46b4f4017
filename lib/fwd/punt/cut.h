/*
 * Finishes what Linux leaves to a twin's "hardware": fills in checksums, and cuts large TCP
 * segments into those that go on the wire.
 */
#pragma once

#include <linux/virtio_net.h>
#include <stddef.h>

#include "fwd/punt/frame_queue.h"

enum {
	CUT_FRAME_MAX = 65 << 10, /* more than 64 KiB of IP with its Ethernet header and tags */
};

/* Zeroed, it has nothing left. `header` and `frame` lie as one read from a twin fills them. */
struct cutter {
	size_t length; /* of the frame, or 0 once all of it has been given */
	size_t given;  /* of a large segment's payload */
	struct virtio_net_hdr header;
	uint8_t frame[CUT_FRAME_MAX];
};

_Static_assert(offsetof(struct cutter, frame) - offsetof(struct cutter, header) ==
                       sizeof(struct virtio_net_hdr),
               "one read fills both");

/* Once `header` and `frame` are filled. */
static inline void cutter_begin(struct cutter *cutter, size_t length)
{
	cutter->length = length;
	cutter->given = 0;
}

static inline bool cutter_has_more(const struct cutter *cutter)
{
	return cutter->length != 0;
}

/*
 * Writes the next frame, and returns its length. What is too long, or cannot be finished, gives one
 * of QUEUED_FRAME_MAX bytes. That fits no mbuf, and so is dropped as a giant.
 */
size_t cutter_next(struct cutter *cutter, uint8_t out[QUEUED_FRAME_MAX]);
