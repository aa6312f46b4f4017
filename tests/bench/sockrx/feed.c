#include "feed.h"

#include <rte_ip.h>
#include <rte_tcp.h>

enum {
	HEADERS = 52,
	LINK_HEADER = 14
};

static struct rte_tcp_hdr *tcp_of(void *ip)
{
	return (struct rte_tcp_hdr *)((struct rte_ipv4_hdr *)ip + 1);
}

struct rte_mbuf *feed_syn(struct feed *feed)
{
	feed->peer = (struct peer){.port = 40000, .isn = UINT32_MAX};
	feed->mss = feed->mtu - HEADERS;
	return packet_build(feed->pool, &feed->peer,
	                    &(struct packet){.flags = SYN,
	                                     .at = -1,
	                                     .mss = feed->mtu - 40,
	                                     .scale = true,
	                                     .sack_permitted = true,
	                                     .timestamps = true});
}

struct rte_mbuf *feed_ack(struct feed *feed)
{
	struct rte_mbuf *model = packet_build(
		feed->pool, &feed->peer, &(struct packet){.timestamps = true, .length = feed->mss});

	memcpy(feed->model, rte_pktmbuf_mtod(model, void *), feed->mtu);
	feed->partial_sum = ~tcp_of(feed->model)->cksum;
	rte_pktmbuf_free(model);
	return packet_build(feed->pool, &feed->peer, &(struct packet){.timestamps = true});
}

static void write_segment(struct feed *feed, struct rte_mbuf *mbuf)
{
	uint32_t sequence = rte_cpu_to_be_32(feed->next);
	uint32_t sum = feed->partial_sum + (sequence >> 16) + (sequence & UINT16_MAX);

	mbuf->data_off += LINK_HEADER;
	mbuf->pkt_len = mbuf->data_len = feed->mtu;
	mbuf->ol_flags = feed->software_checksum ? 0 : RTE_MBUF_F_RX_L4_CKSUM_GOOD;
	void *ip = rte_pktmbuf_mtod(mbuf, void *);

	if (feed->write_payload)
		memcpy(ip, feed->model, feed->mtu);
	else
		memcpy(ip, feed->model, HEADERS);
	sum = (sum >> 16) + (sum & UINT16_MAX);
	tcp_of(ip)->sent_seq = sequence;
	tcp_of(ip)->cksum = ~(sum + (sum >> 16));
	feed->next += feed->mss;
}

unsigned feed_burst(struct feed *feed, struct rte_mbuf **mbufs)
{
	unsigned count = RTE_MIN((feed->edge - feed->next) / feed->mss, FEED_BURST);

	if (count == 0 || rte_pktmbuf_alloc_bulk(feed->pool, mbufs, count))
		return 0;
	for (unsigned i = 0; i < count; i++)
		write_segment(feed, mbufs[i]);
	return count;
}

void feed_hear(void *context, unsigned worker __rte_unused, struct rte_mbuf **mbufs, unsigned count)
{
	struct feed *feed = context;
	struct packet packet;

	RTE_VERIFY(packet_read(mbufs[count - 1], &feed->peer, &packet));
	int64_t acked = feed->next + (int32_t)(packet.ack - feed->next);

	feed->edge = RTE_MAX(feed->edge, acked + ((int64_t)packet.window << feed->shift));
	if (packet.flags & SYN)
		feed->shift = packet.shift;
	rte_pktmbuf_free_bulk(mbufs, count);
}
