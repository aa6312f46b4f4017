#include "path/lab.h"

#include <netinet/in.h>

#include <rte_eal.h>
#include <rte_ip.h>

enum {
	MBUFS = 4096
};

struct adjacency lab_neighbor(uint8_t port, uint8_t station, unsigned mtu)
{
	return (struct adjacency){.destination = {2, 0, 0, 0, port, station},
	                          .source = {2, 0, 0, 0, port, 1},
	                          .port = port,
	                          .kind = ADJACENCY_NEIGHBOR,
	                          .max_frame = FRAME_IP + mtu};
}

uint16_t lab_nexthop(struct lab *lab, struct adjacency adjacency)
{
	uint16_t nexthop = nexthop_take(&lab->fib->nexthops);

	nexthop_set(&lab->fib->nexthops, nexthop, &adjacency);
	return nexthop;
}

void lab_vlan(struct lab *lab, uint16_t vlan, struct iface iface)
{
	iface.vlan = vlan;
	RTE_VERIFY(iface_set(&lab->fib->ifaces, &iface) == 0);
	reclaim_poll(&lab->fib->reclaim);
}

void lab_route(struct lab *lab, const char *prefix_text, uint16_t nexthop)
{
	struct ip_prefix parsed = prefix(prefix_text);

	RTE_VERIFY(fib_set(lab->fib, &parsed, nexthop) == 0);
}

static void add_routes(struct lab *lab)
{
	uint16_t unresolved =
		lab_nexthop(lab, (struct adjacency){.port = 1, .kind = ADJACENCY_UNRESOLVED});
	const struct {
		const char *ipv4, *ipv6;
		uint16_t nexthop;
	} routes[] = {
		{"0.0.0.0/0", "::/0", lab->default_nexthop},
		{"198.19.0.0/16", "2001:db8:100::/40", lab->gateway_nexthop},
		{"198.18.0.1/32", "2001:db8::1/128", NEXTHOP_LOCAL},
		{"198.18.1.0/24", "2001:db8:1::/64", unresolved},
		{"198.18.1.7/32", "2001:db8:1::7/128", lab->host_nexthop},
		{"198.19.1.0/24", "2001:db8:101::/48", NEXTHOP_BLACKHOLE},
		{"198.19.2.0/24", "2001:db8:102::/48", NEXTHOP_REJECT},
		{"198.19.3.0/24", "2001:db8:103::/48", NEXTHOP_SLOW},
		{"198.19.4.0/24", "2001:db8:104::/48", unresolved},
		{"127.0.0.0/8", "::/127", NEXTHOP_MARTIAN},
		{"224.0.0.0/4", "ff00::/8", NEXTHOP_MULTICAST},
	};

	for (size_t i = 0; i < RTE_DIM(routes); i++) {
		lab_route(lab, routes[i].ipv4, routes[i].nexthop);
		lab_route(lab, routes[i].ipv6, routes[i].nexthop);
	}
	lab_route(lab, "198.18.1.255/32", NEXTHOP_BROADCAST);
}

void lab_open(struct lab *lab)
{
	char *arguments[] = {
		"test",           "--no-huge",           "-m128", "--no-shconf", "--no-pci",
		"--no-telemetry", "--log-level=critical"};

	RTE_VERIFY(rte_eal_init(RTE_DIM(arguments), arguments) >= 0);
	lab->pool = rte_pktmbuf_pool_create("lab", MBUFS, 0, 0, RTE_PKTMBUF_HEADROOM + 9216,
	                                    SOCKET_ID_ANY);
	lab->fib = fib_create(2);
	RTE_VERIFY(lab->pool != NULL && lab->fib != NULL);
	lab->iface = (struct iface){.mac = {2, 0, 0, 0, 0, 1},
	                            .fast_families = 1 << IPV4 | 1 << IPV6,
	                            .plainly_routed = 1 << IPV4 | 1 << IPV6,
	                            .up = true};
	lab->forwarder = (struct forwarder){.fib = lab->fib};
	lab->gateway_nexthop = lab_nexthop(lab, lab_neighbor(1, 2, 1500));
	lab->host_nexthop = lab_nexthop(lab, lab_neighbor(1, 7, 1500));
	lab->default_nexthop = lab_nexthop(lab, lab_neighbor(2, 2, 9000));
	add_routes(lab);
}

void lab_close(struct lab *lab)
{
	RTE_VERIFY(rte_mempool_in_use_count(lab->pool) == 0);
	fib_destroy(lab->fib);
	rte_mempool_free(lab->pool);
	rte_eal_cleanup();
}

void set_ipv4_checksum(uint8_t *frame)
{
	uint32_t sum = 0;

	write_be16(frame + IPV4_CHECKSUM, 0);
	for (unsigned at = 0; at < ipv4_header_size(frame); at += 2)
		sum += read_be16(frame + FRAME_IP + at);
	while (sum > 0xffff)
		sum = (sum & 0xffff) + (sum >> 16);
	write_be16(frame + IPV4_CHECKSUM, ~sum);
}

static unsigned write_ipv4(uint8_t *frame, const struct packet_spec *spec)
{
	frame[FRAME_IP] = spec->options ? 0x46 : 0x45;
	write_be16(frame + IPV4_LENGTH, spec->ip_length);
	write_be16(frame + IPV4_FRAGMENT, spec->fragment);
	frame[IPV4_TTL] = spec->ttl;
	frame[IPV4_PROTOCOL] = spec->protocol;
	memcpy(frame + IPV4_SOURCE, address(spec->from != NULL ? spec->from : "198.18.0.2").bytes,
	       4);
	memcpy(frame + IPV4_DESTINATION, address(spec->to).bytes, 4);
	set_ipv4_checksum(frame);
	return FRAME_IP + ipv4_header_size(frame);
}

static unsigned write_ipv6(uint8_t *frame, const struct packet_spec *spec)
{
	frame[FRAME_IP] = 0x60;
	write_be16(frame + IPV6_LENGTH, spec->ip_length - 40);
	frame[IPV6_NEXT_HEADER] = spec->options ? IPPROTO_HOPOPTS : spec->protocol;
	frame[IPV6_HOP_LIMIT] = spec->ttl;
	memcpy(frame + IPV6_SOURCE, address(spec->from != NULL ? spec->from : "2001:db8::2").bytes,
	       16);
	memcpy(frame + IPV6_DESTINATION, address(spec->to).bytes, 16);
	return IPV6_PAYLOAD;
}

struct rte_mbuf *lab_packet(struct lab *lab, struct packet_spec spec)
{
	struct rte_mbuf *packet = rte_pktmbuf_alloc(lab->pool);
	enum ip_family family = address(spec.to).family;
	uint8_t *frame = frame_of(packet);
	unsigned payload;

	spec.ttl = spec.ttl != 0 ? spec.ttl : 64;
	spec.protocol = spec.protocol != 0 ? spec.protocol : IPPROTO_UDP;
	spec.ip_length = spec.ip_length != 0 ? spec.ip_length : 64;
	packet->pkt_len = packet->data_len =
		spec.frame_length != 0 ? spec.frame_length : FRAME_IP + spec.ip_length;
	for (unsigned at = 0; at < packet->pkt_len; at++)
		frame[at] = at * 7;
	memset(frame, 0, IPV6_PAYLOAD);
	memcpy(frame, lab->iface.mac, MAC_BYTES);
	memcpy(frame + MAC_BYTES, (uint8_t[]){2, 0, 0, 0, 0, 2}, MAC_BYTES);
	write_be16(frame + FRAME_TYPE, ether_type_of(family));
	payload = family == IPV4 ? write_ipv4(frame, &spec) : write_ipv6(frame, &spec);
	write_be16(frame + payload, spec.source_port);
	write_be16(frame + payload + 2, spec.destination_port);
	return packet;
}

struct rte_mbuf *with_tag(struct rte_mbuf *packet, uint16_t control)
{
	uint8_t *frame = (uint8_t *)rte_pktmbuf_prepend(packet, TAG_BYTES);

	if (frame == NULL)
		abort();
	memmove(frame, frame + TAG_BYTES, FRAME_TYPE);
	write_be16(frame + FRAME_TYPE, RTE_ETHER_TYPE_VLAN);
	write_be16(frame + TAG_CONTROL, control);
	return packet;
}

struct rte_mbuf *lab_copy(struct lab *lab, const struct rte_mbuf *packet)
{
	struct rte_mbuf *copy = rte_pktmbuf_alloc(lab->pool);

	/* With what lies past a short frame's end, which the checks must not trust. */
	memcpy(frame_of(copy), frame_of(packet), RTE_MAX(packet->data_len, 128));
	copy->pkt_len = copy->data_len = packet->data_len;
	if (packet->next != NULL)
		rte_pktmbuf_chain(copy, lab_copy(lab, packet->next));
	return copy;
}
