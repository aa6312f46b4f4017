#include "fwd/port/xdp/socket.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include <xdp/xsk.h>

#include "fwd/base/bounds.h"

enum {
	PAGE = XSK_UMEM__DEFAULT_FRAME_SIZE,
	NIC_RING_MIN = 512, /* assumed of a driver that names a smaller ring, or none */
	BIND_TRIES = 500,
	BIND_PAUSE_MICROSECONDS = 10000,
};

/* The kernel names a buffer by its offset in `pages`. Each page starts with the pool's header. */
struct xdp_socket {
	struct xsk_umem *umem;
	struct xsk_socket *xsk;
	int fd;
	struct rte_mempool *pool;
	char *pages;
	unsigned header_size;
	atomic_bool has_backlog; /* the kernel has left frames in the transmit ring */

	/* The receiving thread's. */
	_Alignas(RTE_CACHE_LINE_SIZE) struct xsk_ring_cons rx;
	struct xsk_ring_prod fill;
	counter_t rx_bytes;

	/* The transmitting thread's. */
	_Alignas(RTE_CACHE_LINE_SIZE) struct xsk_ring_prod tx;
	struct xsk_ring_cons completions;
	unsigned tx_room; /* a frame keeps its place until its completion has been read */
	counter_t tx_bytes;
};

struct binding {
	struct xdp_socket *socket;
	const char *interface;
	unsigned queue;
	struct xdp_rings rings;
};

static inline struct rte_mbuf *mbuf_at(const struct xdp_socket *socket, uint64_t offset)
{
	return (struct rte_mbuf *)(socket->pages + RTE_ALIGN_FLOOR(offset, PAGE) +
	                           socket->header_size);
}

/* Gives the kernel all of `count` buffers to receive into, or none. */
static inline bool refill(struct xdp_socket *socket, unsigned count)
{
	void *mbufs[BURST_MAX];
	uint32_t index = 0;

	if (xsk_prod_nb_free(&socket->fill, count) < count ||
	    rte_mempool_get_bulk(socket->pool, mbufs, count) != 0)
		return false;
	xsk_ring_prod__reserve(&socket->fill, count, &index);
	for (unsigned i = 0; i < count; i++)
		*xsk_ring_prod__fill_addr(&socket->fill, index + i) =
			RTE_ALIGN_FLOOR((char *)mbufs[i] - socket->pages, PAGE);
	xsk_ring_prod__submit(&socket->fill, count);
	return true;
}

/*
 * Has the kernel send what is in the transmit ring. In copy mode a call sends up to 32 frames, and
 * ends early at one that the driver drops (EBUSY) or has no room for.
 */
static void kick(struct xdp_socket *socket, unsigned calls)
{
	while (calls-- > 0) {
		if (send(socket->fd, NULL, 0, MSG_DONTWAIT) == 0 ||
		    (errno != EAGAIN && errno != EBUSY))
			return;
	}
	socket->has_backlog = true;
}

unsigned xdp_socket_receive(struct xdp_socket *socket, struct rte_mbuf **packets, unsigned wanted)
{
	uint32_t index = 0;
	unsigned count = xsk_ring_cons__peek(&socket->rx, wanted, &index), bytes = 0;

	/* Every queue is polled, so a backlog does not have to wait for the next transmission. */
	if (unlikely(socket->has_backlog) && atomic_exchange(&socket->has_backlog, false))
		kick(socket, 1);
	if (count == 0)
		return 0;
	if (unlikely(!refill(socket, count))) {
		xsk_ring_cons__cancel(&socket->rx, count);
		return 0;
	}
	for (unsigned i = 0; i < count; i++) {
		const struct xdp_desc *frame = xsk_ring_cons__rx_desc(&socket->rx, index + i);
		struct rte_mbuf *packet = packets[i] = mbuf_at(socket, frame->addr);

		rte_pktmbuf_reset(packet);
		packet->data_off = socket->pages + frame->addr - (char *)packet->buf_addr;
		packet->pkt_len = packet->data_len = frame->len;
		bytes += frame->len;
	}
	xsk_ring_cons__release(&socket->rx, count);
	counter_add(&socket->rx_bytes, bytes);
	return count;
}

static void free_completed(struct xdp_socket *socket)
{
	struct rte_mbuf *sent[BURST_MAX];
	uint32_t index = 0;
	unsigned count;

	while ((count = xsk_ring_cons__peek(&socket->completions, BURST_MAX, &index)) > 0) {
		for (unsigned i = 0; i < count; i++)
			sent[i] = mbuf_at(
				socket, *xsk_ring_cons__comp_addr(&socket->completions, index + i));
		xsk_ring_cons__release(&socket->completions, count);
		rte_pktmbuf_free_bulk(sent, count);
		socket->tx_room += count;
	}
}

/* Returns an mbuf that has the frame in its own page of the pool, or NULL and leaves `packet`. */
static inline struct rte_mbuf *move_to_pool(struct rte_mempool *pool, struct rte_mbuf *packet)
{
	struct rte_mbuf *copy;

	if (likely(packet->pool == pool && RTE_MBUF_DIRECT(packet)))
		return packet;
	copy = rte_pktmbuf_copy(packet, pool, 0, UINT32_MAX);
	if (copy != NULL)
		rte_pktmbuf_free(packet);
	return copy;
}

unsigned xdp_socket_transmit(struct xdp_socket *socket, struct rte_mbuf **packets, unsigned count)
{
	unsigned taken, bytes = 0;

	if (count == 0)
		return 0;
	free_completed(socket);
	count = RTE_MIN(RTE_MIN(count, socket->tx_room), xsk_prod_nb_free(&socket->tx, count));
	for (taken = 0; taken < count; taken++) {
		const struct rte_mbuf *packet = move_to_pool(socket->pool, packets[taken]);
		uint32_t index = 0;

		if (packet == NULL)
			break;
		xsk_ring_prod__reserve(&socket->tx, 1, &index);
		*xsk_ring_prod__tx_desc(&socket->tx, index) =
			(struct xdp_desc){.addr = rte_pktmbuf_mtod(packet, char *) - socket->pages,
		                          .len = packet->data_len};
		bytes += packet->data_len;
	}
	xsk_ring_prod__submit(&socket->tx, taken);
	socket->tx_room -= taken;
	counter_add(&socket->tx_bytes, bytes);
	kick(socket, taken + 1);
	return taken;
}

static unsigned receive_buffers(struct xdp_rings rings)
{
	return rings.rx + RTE_MAX(rings.nic, (unsigned)NIC_RING_MIN);
}

unsigned xdp_socket_mbufs(struct xdp_rings rings)
{
	return receive_buffers(rings) + rings.tx;
}

/* The fill ring is twice as large as its contents, since the kernel frees places in it late. */
static int register_pool(struct xdp_socket *socket, struct xdp_rings rings)
{
	const unsigned buffers = receive_buffers(rings);
	const struct xsk_umem_config config = {
		.fill_size = rte_align32pow2(2 * buffers),
		.comp_size = rings.tx,
		.frame_size = PAGE,
		.frame_headroom = socket->header_size + sizeof(struct rte_mbuf),
	};
	int result =
		xsk_umem__create(&socket->umem, socket->pages, (size_t)socket->pool->size * PAGE,
	                         &socket->fill, &socket->completions, &config);

	for (unsigned given = 0; result == 0 && given < buffers; given++)
		result = refill(socket, 1) ? 0 : -ENOBUFS;
	return result;
}

/* With no bind flags, Linux chooses zero-copy where the driver has it. */
static int bind_to_queue(void *context)
{
	const struct binding *binding = context;
	struct xdp_socket *socket = binding->socket;
	const struct xsk_socket_config config = {
		.rx_size = binding->rings.rx,
		.tx_size = binding->rings.tx,
		.libxdp_flags = XSK_LIBXDP_FLAGS__INHIBIT_PROG_LOAD,
	};
	int result = register_pool(socket, binding->rings);

	if (result != 0)
		return result;
	/* Linux frees a queue some time after the process that had its socket has ended. */
	for (unsigned try = 1;; try++) {
		result = xsk_socket__create(&socket->xsk, binding->interface, binding->queue,
		                            socket->umem, &socket->rx, &socket->tx, &config);
		if (result != -EBUSY || try == BIND_TRIES)
			return result;
		usleep(BIND_PAUSE_MICROSECONDS);
	}
}

int xdp_socket_open(struct xdp_socket **made, const struct netns *netns, const char *interface,
                    unsigned queue, struct rte_mempool *pool, struct xdp_rings rings)
{
	struct xdp_socket *socket = *made =
		aligned_alloc(_Alignof(struct xdp_socket), sizeof(*socket));
	int result;

	if (socket == NULL)
		return -ENOMEM;
	*socket = (struct xdp_socket){.pool = pool,
	                              .pages = STAILQ_FIRST(&pool->mem_list)->addr,
	                              .header_size = pool->header_size,
	                              .tx_room = rings.tx};
	result =
		netns_run(netns, bind_to_queue, &(struct binding){socket, interface, queue, rings});
	socket->fd = xsk_socket__fd(socket->xsk);
	return result;
}

void xdp_socket_close(struct xdp_socket *socket)
{
	if (socket == NULL)
		return;
	xsk_socket__delete(socket->xsk);
	xsk_umem__delete(socket->umem);
	free(socket);
}

int xdp_socket_fd(const struct xdp_socket *socket)
{
	return socket->fd;
}

bool xdp_socket_is_zero_copy(const struct xdp_socket *socket)
{
	struct xdp_options options = {0};

	getsockopt(socket->fd, SOL_XDP, XDP_OPTIONS, &options, &(socklen_t){sizeof(options)});
	return options.flags & XDP_OPTIONS_ZEROCOPY;
}

void xdp_socket_add_counters(const struct xdp_socket *socket, struct xdp_socket_counters *sum)
{
	struct xdp_statistics kernel = {0};

	getsockopt(socket->fd, SOL_XDP, XDP_STATISTICS, &kernel, &(socklen_t){sizeof(kernel)});
	sum->missed += kernel.rx_dropped + kernel.rx_ring_full;
	sum->rx_errors += kernel.rx_invalid_descs;
	sum->tx_errors += kernel.tx_invalid_descs;
	sum->rx_bytes += socket->rx_bytes;
	sum->tx_bytes += socket->tx_bytes;
}
