#include "sockrx/buffer/sockbuf.h"

#include <assert.h>
#include <string.h>

#include "sockrx/socket.h"
#include "sockrx/wire/checksum.h"

/* Caller's memory that is being sent. It takes a page, so one limit covers both ways to send. */
struct reference {
	struct rte_mbuf_ext_shared_info shared;
	struct slab *slab;
	void (*done)(void *context);
	void *context;
};

static_assert(SOCKRX_REFERENCE_COST == SOCKBUF_PAGE, "socket.h tells callers what it costs");

void mbuf_batch_free(struct mbuf_batch *batch)
{
	if (batch->count)
		rte_pktmbuf_free_bulk(batch->mbufs, batch->count);
	batch->count = 0;
}

void sockbuf_init(struct sockbuf *buffer, struct slab *pages, struct share share,
                  struct slab *blocks)
{
	struct slice_block *block = slab_take(blocks);

	/* An empty first slice gives cursors somewhere to stand. */
	block->slices[0] = (struct sockbuf_slice){.kind = SLICE_PAGE, .length = SLICE_SEALED};
	buffer->page_slab = pages;
	buffer->share = share;
	buffer->block_slab = blocks;
	buffer->last_block = block;
	buffer->freed.block = block;
}

unsigned sockbuf_fini(struct sockbuf *buffer, struct mbuf_batch *batch)
{
	if (!buffer->last_block)
		return 0;
	unsigned mbufs = sockbuf_free_to(buffer, buffer->appended, batch);

	slab_give(buffer->block_slab, buffer->last_block);
	buffer->last_block = NULL;
	return mbufs;
}

static void append(struct sockbuf *buffer, enum slice_kind kind, void *owner, const void *data,
                   uint32_t size)
{
	if (++buffer->last_index == BLOCK_SLICES) {
		buffer->last_block->next = slab_take(buffer->block_slab);
		buffer->last_block = buffer->last_block->next;
		buffer->last_index = 0;
	}
	struct sockbuf_slice *slice = &buffer->last_block->slices[buffer->last_index];

	slice->data = data;
	slice->owner = owner;
	slice->kind = kind;
	atomic_store_explicit(&slice->length, size, memory_order_relaxed);
	buffer->appended += size;
}

void sockbuf_append_part(struct sockbuf *buffer, struct rte_mbuf *mbuf, uint32_t offset,
                         uint32_t size)
{
	append(buffer, SLICE_MBUF, mbuf, rte_pktmbuf_mtod_offset(mbuf, void *, offset), size);
	buffer->mbufs++;
}

void sockbuf_append_unchecked(struct sockbuf *buffer, struct rte_mbuf *mbuf, uint32_t offset,
                              uint32_t size, uint16_t header_sum)
{
	append(buffer, SLICE_UNCHECKED, mbuf, rte_pktmbuf_mtod_offset(mbuf, void *, offset), size);
	buffer->last_block->slices[buffer->last_index].header_sum = header_sum;
	buffer->mbufs++;
}

bool slice_checksum_is_good(const struct sockbuf_slice *slice)
{
	uint32_t length = atomic_load_explicit(&slice->length, memory_order_relaxed);

	return slice->kind != SLICE_UNCHECKED ||
	       checksum_bytes(slice->data, length, slice->header_sum) == UINT16_MAX;
}

static void *take_page(struct sockbuf *buffer, uint32_t max_pages)
{
	uint32_t held = atomic_load(&buffer->pages);

	if (held >= max_pages || (held > 0 && !sockbuf_may_grow(buffer)))
		return NULL;
	void *page = slab_take(buffer->page_slab);

	if (page && atomic_fetch_add(&buffer->pages, 1) > 0)
		share_add(&buffer->share, 1);
	return page;
}

static size_t grow_last_page(struct sockbuf *buffer, const void *data, size_t size)
{
	struct sockbuf_slice *last = &buffer->last_block->slices[buffer->last_index];
	uint32_t length = atomic_load(&last->length);

	if (last->kind != SLICE_PAGE || length >= SOCKBUF_PAGE)
		return 0;
	size = min64(size, SOCKBUF_PAGE - length);
	if (!atomic_compare_exchange_strong(&last->length, &length, length + size))
		return 0;
	memcpy((uint8_t *)last->owner + length, data, size);
	buffer->appended += size;
	return size;
}

size_t sockbuf_append_copy(struct sockbuf *buffer, const void *data, size_t size,
                           uint32_t max_pages)
{
	size_t copied = grow_last_page(buffer, data, size);

	while (copied < size) {
		uint32_t part = min64(size - copied, SOCKBUF_PAGE);
		void *page = take_page(buffer, max_pages);

		if (!page)
			break;
		memcpy(page, (const uint8_t *)data + copied, part);
		append(buffer, SLICE_PAGE, page, page, part);
		copied += part;
	}
	return copied;
}

static void finish_reference(void *data __rte_unused, void *opaque)
{
	struct reference *reference = opaque;

	if (reference->done)
		reference->done(reference->context);
	slab_give(reference->slab, reference);
}

bool sockbuf_append_reference(struct sockbuf *buffer, const void *data, uint32_t size,
                              uint32_t max_pages, void (*done)(void *context), void *context)
{
	struct reference *reference = take_page(buffer, max_pages);

	if (!reference)
		return false;
	*reference = (struct reference){
		.shared = {.free_cb = finish_reference, .fcb_opaque = reference, .refcnt = 1},
		.slab = buffer->page_slab,
		.done = done,
		.context = context,
	};
	append(buffer, SLICE_REFERENCE, reference, data, size);
	return true;
}

bool slice_attach(const struct sockbuf_slice *slice, struct rte_mbuf *mbuf, const uint8_t *data,
                  uint16_t size)
{
	struct reference *reference = slice->owner;

	if (rte_mbuf_ext_refcnt_read(&reference->shared) >= INT16_MAX)
		return false;
	rte_mbuf_ext_refcnt_update(&reference->shared, 1);
	rte_pktmbuf_attach_extbuf(mbuf, (void *)data, (uintptr_t)data, size, &reference->shared);
	mbuf->data_len = size;
	mbuf->pkt_len = size;
	return true;
}

static void free_slice(struct sockbuf *buffer, struct sockbuf_slice *slice, uint32_t length,
                       struct mbuf_batch *batch)
{
	struct reference *reference = slice->owner;

	switch ((enum slice_kind)slice->kind) {
	case SLICE_MBUF:
	case SLICE_UNCHECKED:
		mbuf_batch_add(batch, slice->owner);
		buffer->mbufs--;
		return;
	case SLICE_PAGE:
		if (!atomic_compare_exchange_strong(&slice->length, &length, length | SLICE_SEALED))
			return;
		slab_give(buffer->page_slab, slice->owner);
		break;
	case SLICE_REFERENCE:
		if (rte_mbuf_ext_refcnt_update(&reference->shared, -1) == 0)
			finish_reference(NULL, reference);
		break;
	}
	if (atomic_fetch_sub(&buffer->pages, 1) > 1)
		share_add(&buffer->share, -1);
}

unsigned sockbuf_free_to(struct sockbuf *buffer, int64_t position, struct mbuf_batch *batch)
{
	struct cursor *cursor = &buffer->freed;
	unsigned held = buffer->mbufs;

	while (cursor->position < position) {
		struct slice_block *block = cursor->block;
		const uint8_t *data;

		cursor_take(cursor, position, &data);
		if (cursor->block != block)
			slab_give(buffer->block_slab, block);
		if (cursor_left(cursor) == 0)
			free_slice(buffer, cursor_slice(cursor), cursor->offset, batch);
	}
	return held - buffer->mbufs;
}
