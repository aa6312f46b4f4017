/* The punt thread's end of one twin. */
#pragma once

#include "fwd/punt/cut.h"
#include "fwd/punt/merge.h"

struct twin_io {
	int fd;             /* -1 once the twin has been deleted */
	bool has_header;    /* each frame comes and goes behind a virtio-net header */
	atomic_bool merges; /* the control thread writes this */
	struct cutter cutter;
};

bool twin_io_write(const struct twin_io *io, const struct twin_write *write);

/*
 * Moves up to `most` of Linux's frames, finished for the wire, to the queue of `port`. Returns how
 * many, and sets `is_empty` if the twin has no more.
 */
unsigned twin_io_read(struct twin_io *io, struct frame_queue *queue, uint8_t port, unsigned most,
                      bool *is_empty);
