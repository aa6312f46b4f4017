/*
 * The socket buffer: a lock-free queue of references to bytes, used in both directions.
 *
 * One producer appends slices and then publishes `tail`. A consumer takes a snapshot of `tail` and
 * walks a cursor up to it. The worker follows with a cursor of its own, freeing what is finished.
 * Slices are kept in linked blocks, so that a buffer costs what it holds and not what it might.
 *
 * A slice is an mbuf, a caller's memory, or a page of copied bytes. The last page can grow while it
 * is being read, so a cursor leaves a slice only when it needs a byte beyond it. Growing a page and
 * freeing it are both a compare-and-swap on its length, so only one of them wins.
 */
#pragma once

#include <rte_mbuf.h>

#include "sockrx/base/ranges.h"
#include "sockrx/base/share.h"
#include "sockrx/base/slab.h"

enum {
	SOCKBUF_PAGE = 16384,
	BLOCK_SLICES = 42,
	MBUF_BATCH = 64
};

#define SLICE_SEALED UINT32_C(0x80000000)

enum slice_kind {
	SLICE_MBUF,
	SLICE_UNCHECKED, /* an mbuf whose checksum was not verified when it was queued */
	SLICE_PAGE,
	SLICE_REFERENCE
};

struct sockbuf_slice {
	const uint8_t *data;
	void *owner;
	_Atomic uint32_t length;
	uint16_t kind;       /* enum slice_kind */
	uint16_t header_sum; /* of SLICE_UNCHECKED: what its bytes must complete */
};

struct slice_block {
	struct sockbuf_slice slices[BLOCK_SLICES];
	struct slice_block *next;
} __rte_cache_aligned;

struct cursor {
	struct slice_block *block;
	uint32_t index, offset;
	int64_t position;
};

/* NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): a cache line for each writer */
struct sockbuf {
	struct slab *page_slab, *block_slab;
	struct share share; /* of the pages beyond its first */
	struct slice_block *last_block;
	uint32_t last_index;
	int64_t appended;

	_Atomic int64_t tail __rte_cache_aligned;
	/* Of received bytes; see tcp/deferred.c. `tail` falls to `checked` when a repair begins. */
	_Atomic int64_t checked;
	_Atomic uint32_t repairs;

	struct cursor freed __rte_cache_aligned;
	_Atomic uint32_t pages;
	uint32_t mbufs;
};

/* Mbufs on their way back to their pools. */
struct mbuf_batch {
	unsigned count;
	struct rte_mbuf *mbufs[MBUF_BATCH];
};

void mbuf_batch_free(struct mbuf_batch *batch);

static inline void mbuf_batch_add(struct mbuf_batch *batch, struct rte_mbuf *mbuf)
{
	batch->mbufs[batch->count++] = mbuf;
	if (batch->count == MBUF_BATCH)
		mbuf_batch_free(batch);
}

/* `blocks` must be large enough never to run out. */
void sockbuf_init(struct sockbuf *buffer, struct slab *pages, struct share share,
                  struct slab *blocks);

/* Frees everything, once producer and consumer are gone. Returns the mbufs freed. */
unsigned sockbuf_fini(struct sockbuf *buffer, struct mbuf_batch *batch);

/* These take an mbuf, of which `size` bytes from `offset` on are the stream's. */
void sockbuf_append_part(struct sockbuf *buffer, struct rte_mbuf *mbuf, uint32_t offset,
                         uint32_t size);
void sockbuf_append_unchecked(struct sockbuf *buffer, struct rte_mbuf *mbuf, uint32_t offset,
                              uint32_t size, uint16_t header_sum);

/* False only for a SLICE_UNCHECKED with a wrong checksum. */
bool slice_checksum_is_good(const struct sockbuf_slice *slice);

/*
 * These two need pages, of which the buffer may hold `max_pages` if its share allows. Its first
 * comes from the slab's reserve, so no connection can be starved by the others.
 * The first returns the bytes that fitted.
 */
size_t sockbuf_append_copy(struct sockbuf *buffer, const void *data, size_t size,
                           uint32_t max_pages);
bool sockbuf_append_reference(struct sockbuf *buffer, const void *data, uint32_t size,
                              uint32_t max_pages, void (*done)(void *context), void *context);

/* Whether the buffer is within its share of the slab's limit. */
static inline bool sockbuf_may_grow(const struct sockbuf *buffer)
{
	return share_allows(&buffer->share, buffer->page_slab->limit);
}

/* Frees what lies wholly below `position`. Returns the mbufs freed. */
unsigned sockbuf_free_to(struct sockbuf *buffer, int64_t position, struct mbuf_batch *batch);

/* Points `mbuf` at bytes of a SLICE_REFERENCE, which it keeps alive. Fails if too many do. */
bool slice_attach(const struct sockbuf_slice *slice, struct rte_mbuf *mbuf, const uint8_t *data,
                  uint16_t size);

/* Whether the last slice is a page that would be mostly wasted if another slice followed it. */
static inline bool sockbuf_page_is_sparse(const struct sockbuf *buffer)
{
	const struct sockbuf_slice *last = &buffer->last_block->slices[buffer->last_index];

	return last->kind == SLICE_PAGE &&
	       atomic_load_explicit(&last->length, memory_order_relaxed) < SOCKBUF_PAGE / 2;
}

static inline struct sockbuf_slice *cursor_slice(const struct cursor *cursor)
{
	return &cursor->block->slices[cursor->index];
}

static inline uint32_t cursor_left(const struct cursor *cursor)
{
	uint32_t length = atomic_load_explicit(&cursor_slice(cursor)->length, memory_order_relaxed);

	return (length & ~SLICE_SEALED) - cursor->offset;
}

/* Passes the next contiguous bytes. `limit` must be published, and beyond the cursor. */
static inline uint32_t cursor_take(struct cursor *cursor, int64_t limit, const uint8_t **data)
{
	if (cursor_left(cursor) == 0) {
		cursor->offset = 0;
		if (++cursor->index == BLOCK_SLICES) {
			cursor->block = cursor->block->next;
			cursor->index = 0;
		}
	}
	uint32_t size = min64(cursor_left(cursor), limit - cursor->position);

	*data = cursor_slice(cursor)->data + cursor->offset;
	cursor->offset += size;
	cursor->position += size;
	return size;
}

static inline void cursor_skip_to(struct cursor *cursor, int64_t position)
{
	const uint8_t *data;

	while (cursor->position < position)
		cursor_take(cursor, position, &data);
}
