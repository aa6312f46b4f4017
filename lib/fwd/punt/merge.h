/*
 * Joins a connection's consecutive TCP segments into one write to a twin, as GRO does behind a NIC.
 *
 * Segments are joined only if cutting the whole gives them back to the byte, so transit leaves
 * Linux as it came. Linux does not check a joined segment's checksum, so each part's is checked
 * here, and a wrong one is written alone. A connection's frames keep their order.
 */
#pragma once

#include <linux/virtio_net.h>
#include <sys/uio.h>

#include "fwd/punt/frame_queue.h"

enum {
	MERGE_BATCH = 64,        /* frames among which partners are sought */
	MERGE_HEADERS_MAX = 128, /* Ethernet, a tag, IPv6, and TCP with all its options */
};

enum frame_kind {
	KIND_OTHER,   /* it may belong to any connection, so nothing overtakes it */
	KIND_UDP,     /* it belongs to none */
	KIND_SEGMENT, /* whole TCP, right behind a plain IP header */
};

struct batched_frame {
	const struct queued_frame *frame;
	uint8_t kind, family;
	uint8_t ip, tcp, payload; /* a segment's offsets */
};

/* Zeroed, it is empty. */
struct merge_batch {
	unsigned count;
	uint64_t pending; /* a bit for each frame that is in no write yet */
	struct batched_frame frames[MERGE_BATCH];
};

/* `parts` lead to the virtio-net header, and then to the frame. They point into the queue. */
struct twin_write {
	uint64_t members; /* the batch's frames */
	unsigned part_count;
	struct iovec parts[2 + MERGE_BATCH];
	struct virtio_net_hdr header;
	uint8_t headers[MERGE_HEADERS_MAX];
};

/* The batch has room. Unless `may_merge`, the frame is written alone. */
void merge_add(struct merge_batch *batch, const struct queued_frame *frame, bool may_merge);

/* Takes the oldest pending frame, and all that can follow it. */
void merge_next(struct merge_batch *batch, struct twin_write *write);

/* Makes room by removing the first `count` frames, of which none is pending. */
void merge_forget(struct merge_batch *batch, unsigned count);
