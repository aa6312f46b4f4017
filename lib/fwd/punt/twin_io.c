#include "fwd/punt/twin_io.h"

#include <errno.h>
#include <unistd.h>

bool twin_io_write(const struct twin_io *io, const struct twin_write *write)
{
	const unsigned skipped = !io->has_header;

	return writev(io->fd, write->parts + skipped, (int)(write->part_count - skipped)) > 0;
}

/* Returns false if the twin has nothing. Without a header, the cutter's stays zero. */
static bool fill_cutter(struct twin_io *io)
{
	struct cutter *cutter = &io->cutter;
	const size_t header = io->has_header ? sizeof(cutter->header) : 0;
	const ssize_t length =
		read(io->fd, (uint8_t *)cutter + offsetof(struct cutter, frame) - header,
	             header + sizeof(cutter->frame));

	if (length < 0 && errno == EBADFD)
		io->fd = -1;
	if (length <= (ssize_t)header)
		return false;
	cutter_begin(cutter, length - header);
	return true;
}

unsigned twin_io_read(struct twin_io *io, struct frame_queue *queue, uint8_t port, unsigned most,
                      bool *is_empty)
{
	unsigned count;

	*is_empty = false;
	for (count = 0; count < most; count++) {
		struct queued_frame *frame = frame_queue_reserve(queue, QUEUED_FRAME_MAX);
		size_t length;

		if (frame == NULL)
			break;
		*is_empty = !cutter_has_more(&io->cutter) && !fill_cutter(io);
		if (*is_empty)
			break;
		length = cutter_next(&io->cutter, frame->bytes);
		*frame = (struct queued_frame){.length = length, .port = port};
		frame_queue_push(queue, frame);
	}
	return count;
}
