/* The chip's side: a thread that filters, classifies and spreads what arrives on the cable. */
#include <fcntl.h>
#include <linux/if_tun.h>
#include <net/if.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <rte_ip.h>
#include <rte_jhash.h>
#include <rte_udp.h>

#include "model.h"

enum {
	RSS_ENTRIES = 128,
	RSS_ENTRY_MASK = 15, /* an entry has four bits */
};

struct verdict {
	uint32_t type, hash;
	uint64_t flags;
};

static bool has_joined(const struct nic *nic, const struct rte_ether_addr *group)
{
	for (unsigned i = 0; i < nic->group_count; i++) {
		if (rte_is_same_ether_addr(group, &nic->groups[i]))
			return true;
	}
	return false;
}

static bool passes_filters(struct nic *nic, const struct rte_ether_hdr *frame, size_t length)
{
	unsigned tag = frame->ether_type == RTE_BE16(RTE_ETHER_TYPE_VLAN) ? RTE_VLAN_HLEN : 0;

	if (length > RTE_MAX(nic->mtu, (unsigned)RTE_ETHER_MTU) + RTE_ETHER_HDR_LEN + tag) {
		nic->stats.ierrors++;
		return false;
	}
	if (tag != 0 && nic->driver->is_untrusted_vf &&
	    !nic->vlans[rte_be_to_cpu_16(((const struct rte_vlan_hdr *)(frame + 1))->vlan_tci) &
	                RTE_ETHER_MAX_VLAN_ID])
		return false;
	if (nic->promiscuous || rte_is_broadcast_ether_addr(&frame->dst_addr))
		return true;
	if (rte_is_multicast_ether_addr(&frame->dst_addr))
		return nic->all_multicast || has_joined(nic, &frame->dst_addr);
	return rte_is_same_ether_addr(&frame->dst_addr, &nic->mac);
}

/* Says nothing of ICMP, or of the transport in a fragment. */
static void classify_transport(struct verdict *verdict, uint8_t protocol, const void *header)
{
	const struct rte_udp_hdr *udp = header;

	if (protocol != IPPROTO_TCP && protocol != IPPROTO_UDP)
		return;
	verdict->type |= protocol == IPPROTO_TCP ? RTE_PTYPE_L4_TCP : RTE_PTYPE_L4_UDP;
	verdict->hash = rte_jhash_2words(udp->src_port, udp->dst_port, verdict->hash);
	/* An erratum of the 82599. */
	if (protocol == IPPROTO_UDP && udp->dgram_cksum == 0)
		verdict->flags |= RTE_MBUF_F_RX_L4_CKSUM_BAD;
}

/* ARP and tagged frames get no type. `frame` lies in a buffer long enough for any header. */
static struct verdict classify(const struct rte_ether_hdr *frame)
{
	const struct rte_ipv4_hdr *ipv4 = (const void *)(frame + 1);
	const struct rte_ipv6_hdr *ipv6 = (const void *)(frame + 1);
	struct verdict verdict = {0};

	if (frame->ether_type == RTE_BE16(RTE_ETHER_TYPE_IPV4)) {
		verdict = (struct verdict){
			RTE_PTYPE_L2_ETHER | RTE_PTYPE_L3_IPV4,
			rte_jhash_2words(ipv4->src_addr, ipv4->dst_addr, 0),
			rte_ipv4_cksum(ipv4) == 0 ? RTE_MBUF_F_RX_IP_CKSUM_GOOD
						  : RTE_MBUF_F_RX_IP_CKSUM_BAD,
		};
		if ((ipv4->fragment_offset & ~RTE_BE16(RTE_IPV4_HDR_DF_FLAG)) == 0)
			classify_transport(&verdict, ipv4->next_proto_id,
			                   (const char *)ipv4 + rte_ipv4_hdr_len(ipv4));
	} else if (frame->ether_type == RTE_BE16(RTE_ETHER_TYPE_IPV6)) {
		uint32_t addresses[8];

		memcpy(addresses, &ipv6->src_addr, sizeof(ipv6->src_addr));
		memcpy(addresses + 4, &ipv6->dst_addr, sizeof(ipv6->dst_addr));
		verdict.type = RTE_PTYPE_L2_ETHER | RTE_PTYPE_L3_IPV6;
		verdict.hash = rte_jhash_32b(addresses, RTE_DIM(addresses), 0);
		classify_transport(&verdict, ipv6->proto, ipv6 + 1);
	}
	return verdict;
}

static void store(struct nic *nic, const struct rte_ether_hdr *frame, size_t length)
{
	struct verdict verdict = classify(frame);
	bool spreads = nic->conf.rxmode.mq_mode == RTE_ETH_MQ_RX_RSS &&
	               nic->conf.rx_adv_conf.rss_conf.rss_hf != 0;
	unsigned queue = spreads ? verdict.hash % RSS_ENTRIES % nic->rx_count & RSS_ENTRY_MASK : 0;
	struct ring *ring = nic->rx[queue];
	struct rte_mbuf *buffer = rings_next_buffer(ring);

	if (buffer == NULL) {
		nic->pause_frames += nic->flow_control != RTE_ETH_FC_NONE;
		if (ring->drops_when_full && nic->driver->maps_queue_counters &&
		    !nic->is_mapped[queue])
			return;
		++*(ring->drops_when_full ? &nic->queue_drops[queue] : &nic->stats.imissed);
		return;
	}
	memcpy(rte_pktmbuf_mtod(buffer, void *), frame, length);
	buffer->pkt_len = buffer->data_len = length;
	buffer->port = nic->id;
	buffer->packet_type = verdict.type;
	buffer->hash.rss = verdict.hash;
	buffer->ol_flags =
		verdict.flags | (spreads && verdict.type != 0 ? RTE_MBUF_F_RX_RSS_HASH : 0);
	nic->stats.ipackets++;
	nic->stats.ibytes += length;
	rings_complete(ring);
}

static void *receive(void *argument)
{
	struct nic *nic = argument;
	union {
		struct rte_ether_hdr header;
		char bytes[UINT16_MAX];
	} frame = {0};

	for (;;) {
		ssize_t length = read(nic->wire_fd, &frame, sizeof(frame));

		if (length < (ssize_t)sizeof(frame.header))
			continue;
		pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, NULL);
		pthread_mutex_lock(&nic->lock);
		if (nic->started && !nic->is_dead && passes_filters(nic, &frame.header, length))
			store(nic, &frame.header, length);
		pthread_mutex_unlock(&nic->lock);
		pthread_setcancelstate(PTHREAD_CANCEL_ENABLE, NULL);
	}
	return NULL;
}

static struct ifreq wire_request(const struct nic *nic, short flags)
{
	struct ifreq request = {.ifr_flags = flags};

	snprintf(request.ifr_name, sizeof(request.ifr_name), "wire%u", nic->id);
	return request;
}

void wire_plug(struct nic *nic)
{
	struct ifreq tap = wire_request(nic, IFF_TAP | IFF_NO_PI), up = wire_request(nic, IFF_UP);
	struct ifreq mtu = wire_request(nic, 0);

	mtu.ifr_mtu = FRAME_MAX;
	nic->wire_fd = open("/dev/net/tun", O_RDWR | O_CLOEXEC);
	nic->control_fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
	DEMAND(ioctl(nic->wire_fd, TUNSETIFF, &tap) == 0 &&
	               ioctl(nic->control_fd, SIOCSIFMTU, &mtu) == 0 &&
	               ioctl(nic->control_fd, SIOCSIFFLAGS, &up) == 0 &&
	               pthread_create(&nic->receiver, NULL, receive, nic) == 0,
	       "cannot make %s", tap.ifr_name);
	wire_set_laser(nic, false);
}

void wire_unplug(struct nic *nic)
{
	pthread_cancel(nic->receiver);
	pthread_join(nic->receiver, NULL);
	close(nic->wire_fd);
	close(nic->control_fd);
}

void wire_set_laser(const struct nic *nic, bool on)
{
	int carrier = on;

	ioctl(nic->wire_fd, TUNSETCARRIER, &carrier);
}

bool wire_has_light(const struct nic *nic)
{
	struct ifreq request = wire_request(nic, 0);

	return ioctl(nic->control_fd, SIOCGIFFLAGS, &request) == 0 && (request.ifr_flags & IFF_UP);
}

void wire_send(struct nic *nic, const struct rte_mbuf *packet)
{
	if (write(nic->wire_fd, rte_pktmbuf_mtod(packet, const void *), packet->data_len) < 0)
		return;
	pthread_mutex_lock(&nic->lock);
	nic->stats.opackets++;
	nic->stats.obytes += packet->data_len;
	pthread_mutex_unlock(&nic->lock);
}
