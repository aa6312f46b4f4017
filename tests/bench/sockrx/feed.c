#include "feed.h"

#include <sys/mman.h>

#include <rte_ether.h>
#include <rte_ip.h>
#include <rte_tcp.h>

#include "race.h"

enum {
	LINK_HEADER = 14,
	MBUFS = 4095,
	CACHE = 256,
	JUMBO_ROOM = 9344,
	HUGE_PAGE = 2 << 20,
	PEER_SHIFT = 7
};

static struct rte_tcp_hdr *tcp_of(void *ip)
{
	return (struct rte_tcp_hdr *)((struct rte_ipv4_hdr *)ip + 1);
}

unsigned feed_room(const struct trial *trial)
{
	return trial->mtu > RTE_ETHER_MTU ? JUMBO_ROOM : RTE_MBUF_DEFAULT_BUF_SIZE;
}

static struct rte_mempool *find_pool(const char *role, unsigned room)
{
	char name[RTE_MEMPOOL_NAMESIZE];

	snprintf(name, sizeof(name), "%s%u", role, room);
	struct rte_mempool *pool =
		rte_mempool_lookup(name)
			?: rte_pktmbuf_pool_create(name, MBUFS, CACHE, 0, room, SOCKET_ID_ANY);

	RTE_VERIFY(pool);
	return pool;
}

static void hear(void *context, unsigned worker __rte_unused, struct rte_mbuf **mbufs,
                 unsigned count)
{
	struct feed *feed = context;
	struct rte_mbuf *last = mbufs[count - 1];
	const struct rte_tcp_hdr *tcp = tcp_of(rte_pktmbuf_mtod(last, void *));
	uint32_t end = rte_be_to_cpu_32(tcp->sent_seq) + last->pkt_len - FEED_HEADERS;
	int64_t acked = feed->next + (int32_t)(rte_be_to_cpu_32(tcp->recv_ack) - feed->next);
	struct test_packet syn_ack;

	feed->window_end = RTE_MAX(feed->window_end,
	                           acked + ((int64_t)rte_be_to_cpu_16(tcp->rx_win) << feed->shift));
	if (tcp->tcp_flags & SYN) {
		RTE_VERIFY(packet_read(last, &feed->peer, &syn_ack));
		feed->shift = syn_ack.shift;
	} else {
		feed->heard += RTE_MAX((int32_t)(end - feed->peer.server_isn - 1 - feed->heard), 0);
	}
	rte_pktmbuf_free_bulk(mbufs, count);
}

static unsigned route_mtu(void *feed, unsigned worker __rte_unused,
                          const struct sockrx_address *peer __rte_unused,
                          uint16_t port __rte_unused)
{
	return ((const struct feed *)feed)->trial->mtu;
}

static void say(struct feed *feed, struct test_packet packet)
{
	struct rte_mbuf *mbuf = packet_build(feed->pool, &feed->peer, &packet);

	feed_turn(feed, &mbuf, 1, now_ns());
}

static void make_model(struct feed *feed)
{
	struct rte_mbuf *model =
		packet_build(feed->pool, &feed->peer,
	                     &(struct test_packet){.timestamps = true, .length = feed->mss});

	memcpy(feed->model, rte_pktmbuf_mtod(model, void *), model->data_len);
	feed->partial_sum = ~tcp_of(feed->model)->cksum;
	rte_pktmbuf_free(model);
}

/* Slots lie as far apart as mbufs do, and on hugepages if Linux has any to give. */
static void make_arena(struct feed *feed)
{
	const struct trial *trial = feed->trial;

	feed->stride = rte_mempool_calc_obj_size(feed->pool->elt_size, 0, NULL);
	feed->pool = find_pool("bare", 0);
	RTE_VERIFY(posix_memalign((void **)&feed->arena, HUGE_PAGE, trial->arena) == 0);
	madvise(feed->arena, trial->arena, MADV_HUGEPAGE);
	for (size_t at = 0; at + feed->stride <= (size_t)trial->arena; at += feed->stride)
		memcpy(feed->arena + at + LINK_HEADER, feed->model, trial->mtu);
}

void feed_connect(struct feed *feed, const struct trial *trial)
{
	*feed = (struct feed){.trial = trial,
	                      .pool = find_pool("whole", feed_room(trial)),
	                      .peer = {.port = 40000, .isn = UINT32_MAX},
	                      .mss = trial->mtu - FEED_HEADERS};
	struct sockrx_config config = {.size = sizeof(config),
	                               .pool = feed->pool,
	                               .context = feed,
	                               .output = hear,
	                               .mtu = route_mtu,
	                               .flags = (trial->lro ? 0 : SOCKRX_NO_LRO) |
	                                        (trial->chained ? SOCKRX_CHAINED_OUTPUT : 0)};
	struct sockrx_listen_config listen = {
		.size = sizeof(listen),
		.address = server_address(false),
		.rcvbuf = trial->buffer,
		.sndbuf = trial->buffer,
		.receive = trial->method == METHOD_GENERIC ? SOCKRX_GENERIC : SOCKRX_STREAM};
	struct sockrx_listener *listener;

	RTE_VERIFY(sockrx_create(&config, &feed->stack) == 0);
	RTE_VERIFY(sockrx_listen(feed->stack, &listen, &listener) == 0);
	say(feed, (struct test_packet){.flags = SYN,
	                               .at = -1,
	                               .mss = trial->mtu - 40,
	                               .scale = true,
	                               .shift = PEER_SHIFT,
	                               .sack_permitted = true,
	                               .timestamps = true});
	say(feed, (struct test_packet){.timestamps = true});
	RTE_VERIFY(sockrx_accept(listener, 0, &feed->peer.socket) == 0);
	sockrx_set(feed->peer.socket, SOCKRX_BUSY_POLL_NS, trial->spin * 1000);
	sockrx_set(feed->peer.socket, SOCKRX_LOW_WATER, trial->low_water);
	make_model(feed);
	if (trial->arena && trial->method < METHOD_SEND_COPY)
		make_arena(feed);
}

void feed_close(struct feed *feed)
{
	sockrx_destroy(feed->stack);
	free(feed->arena);
}

static void *place_segment(struct feed *feed, struct rte_mbuf *mbuf)
{
	const struct trial *trial = feed->trial;

	mbuf->data_off += LINK_HEADER;
	mbuf->pkt_len = mbuf->data_len = trial->mtu;
	mbuf->ol_flags = trial->checksum ? 0 : RTE_MBUF_F_RX_L4_CKSUM_GOOD;
	if (!feed->arena)
		return memcpy(rte_pktmbuf_mtod(mbuf, void *), feed->model, trial->mtu);
	if (feed->slot + feed->stride > (size_t)trial->arena)
		feed->slot = 0;
	mbuf->buf_addr = feed->arena + feed->slot;
	feed->slot += feed->stride;
	rte_prefetch0_write(RTE_PTR_ADD(mbuf->buf_addr, 16 * feed->stride + LINK_HEADER));
	return rte_pktmbuf_mtod(mbuf, void *);
}

unsigned feed_segments(struct feed *feed, struct rte_mbuf **mbufs)
{
	unsigned count = RTE_MIN((feed->window_end - feed->next) / feed->mss, FEED_BURST);

	if (count == 0 || rte_pktmbuf_alloc_bulk(feed->pool, mbufs, count))
		return 0;
	for (unsigned i = 0; i < count; i++, feed->next += feed->mss) {
		struct rte_tcp_hdr *tcp = tcp_of(place_segment(feed, mbufs[i]));
		uint32_t sequence = rte_cpu_to_be_32(feed->next);
		uint32_t sum = feed->partial_sum + (sequence >> 16) + (sequence & UINT16_MAX);

		sum = (sum >> 16) + (sum & UINT16_MAX);
		tcp->sent_seq = sequence;
		tcp->cksum = ~(sum + (sum >> 16));
	}
	return count;
}

unsigned feed_ack(struct feed *feed, struct rte_mbuf **mbufs)
{
	if (feed->acked == feed->heard)
		return 0;
	feed->acked = feed->heard;
	mbufs[0] = packet_build(feed->pool, &feed->peer,
	                        &(struct test_packet){.ack = feed->acked, .timestamps = true});
	return 1;
}

bool feed_turn(struct feed *feed, struct rte_mbuf **mbufs, unsigned count, int64_t now)
{
	struct sockrx_worker *worker = sockrx_worker(feed->stack, 0);

	if (count)
		sockrx_input(worker, mbufs, count, now);
	return sockrx_poll(worker, now) || count;
}
