#include "udp_rig.h"

#include <rte_ip.h>
#include <rte_udp.h>

#include "fwd/packet/parse.h"

struct udp_rig udp_rig;

static const char *const clients[] = {[IPV4] = "198.19.0.9", [IPV6] = "2001:db8:100::9"};
static const char *const servers[] = {[IPV4] = "198.18.0.1", [IPV6] = "2001:db8::1"};
static struct ip_address client_addresses[IP_FAMILIES], server_addresses[IP_FAMILIES];
static uint8_t filler[9000];

void udp_rig_open(enum tcp_checksums checksums)
{
	struct udp_table *table = calloc(1, sizeof(*table));
	struct tcp_config tcp = tcp_defaults;
	struct error error;

	for (size_t i = 0; i < sizeof(filler); i++)
		filler[i] = i * 7 + 1;
	for (int family = 0; family < IP_FAMILIES; family++) {
		client_addresses[family] = address(clients[family]);
		server_addresses[family] = address(servers[family]);
	}
	rig_open();
	rig_start();
	tcp.checksums = checksums;
	udp_rig = (struct udp_rig){.hook.datapath = &rig.datapath,
	                           .udp = iperf3_udp_create(rig.worker->rcu)};
	RTE_VERIFY(table != NULL && udp_rig.udp != NULL);
	RTE_VERIFY(hook_open(&udp_rig.hook, &tcp, 64, PORTS, &error) == 0);
	udp_table_add(table, (struct udp_entry){NULL, &udp_rig.counters, udp_rig.udp});
	udp_rig.hook.udp = table;
	hook_attach(&udp_rig.hook);
	rte_rcu_qsbr_thread_online(rig.worker->rcu, 0);
	rig_run();
}

void udp_rig_close(void)
{
	hook_close(&udp_rig.hook);
	iperf3_udp_destroy(udp_rig.udp);
	rig_close();
}

struct iperf3_udp_test *udp_rig_test(enum ip_family family, struct iperf3_udp_plan plan)
{
	plan.peer = client_addresses[family];
	plan.local = (struct endpoint){server_addresses[family], SERVER_PORT};
	plan.filler = filler;
	return iperf3_udp_open(udp_rig.udp, &plan);
}

static uint16_t checksum_of(const uint8_t *ip, enum ip_family family)
{
	const uint8_t *udp = ip + ip_fixed_header_size(family);

	return family == IPV4 ? rte_ipv4_udptcp_cksum((const void *)ip, udp)
	                      : rte_ipv6_udptcp_cksum((const void *)ip, udp);
}

struct rte_mbuf *udp_rig_arrive(struct test_datagram datagram)
{
	const unsigned header = ip_fixed_header_size(datagram.family);
	const rte_be32_t stamp[] = {
		htonl(datagram.sent_at / NANOSECONDS_PER_SECOND),
		htonl(datagram.sent_at % NANOSECONDS_PER_SECOND / MICROSECOND),
		htonl(datagram.has_long_number ? datagram.number >> 32 : datagram.number),
		htonl(datagram.number)};
	struct fake_port *port = &rig.fakes[PORT_IN];
	struct rte_mbuf *packet = lab_packet(
		&rig.lab, (struct packet_spec){.to = servers[datagram.family],
	                                       .from = datagram.from ?: clients[datagram.family],
	                                       .protocol = IPPROTO_UDP,
	                                       .ip_length = header + UDP_HEADER + datagram.length});
	uint8_t *ip = frame_of(packet) + FRAME_IP;
	struct rte_udp_hdr *udp = (struct rte_udp_hdr *)(ip + header);

	*udp = (struct rte_udp_hdr){htons(datagram.port), htons(SERVER_PORT),
	                            htons(UDP_HEADER + datagram.length), 0};
	memcpy(udp + 1, filler, datagram.length);
	memcpy(udp + 1, stamp, RTE_MIN(sizeof(stamp), datagram.length));
	udp->dgram_cksum = checksum_of(ip, datagram.family);
	port->arriving[port->arrived++ % RING] = packet;
	return packet;
}

struct test_datagram udp_rig_read(const struct rte_mbuf *frame, bool has_long_number)
{
	const enum ip_family family = frame_of(frame)[FRAME_IP] >> 4 == 4 ? IPV4 : IPV6;
	const struct ip_packet ip = ip_parse_frame(frame_of(frame), frame->data_len, family);
	const size_t address_size = ip_bits(family) / 8;
	struct rte_udp_hdr *udp =
		(struct rte_udp_hdr *)(frame_of(frame) + FRAME_IP + ip_fixed_header_size(family));
	const unsigned length = ntohs(udp->dgram_len) - UDP_HEADER;
	const uint16_t checksum = udp->dgram_cksum;
	rte_be32_t stamp[4] = {0};

	udp->dgram_cksum = 0;
	RTE_VERIFY(checksum == checksum_of(ip.header, family));
	udp->dgram_cksum = checksum;
	RTE_VERIFY(family == IPV6 ||
	           rte_raw_cksum(ip.header, sizeof(struct rte_ipv4_hdr)) == UINT16_MAX);
	RTE_VERIFY(FRAME_IP + ip.length == frame->data_len &&
	           ip.length == ip_fixed_header_size(family) + UDP_HEADER + length);
	RTE_VERIFY(memcmp(ip.source, server_addresses[family].bytes, address_size) == 0 &&
	           memcmp(ip.destination, client_addresses[family].bytes, address_size) == 0 &&
	           ntohs(udp->src_port) == SERVER_PORT);
	memcpy(stamp, udp + 1, RTE_MIN(sizeof(stamp), length));
	return (struct test_datagram){.family = family,
	                              .port = ntohs(udp->dst_port),
	                              .length = length,
	                              .number = has_long_number ? (uint64_t)ntohl(stamp[2]) << 32 |
	                                                                  ntohl(stamp[3])
	                                                        : ntohl(stamp[2]),
	                              .sent_at = ntohl(stamp[0]) * NANOSECONDS_PER_SECOND +
	                                         ntohl(stamp[1]) * MICROSECOND};
}

bool udp_rig_hello(enum ip_family family, uint16_t port)
{
	const struct fake_port *out = &rig.fakes[PORT_OUT];
	bool is_answered;

	udp_rig_arrive((struct test_datagram){.family = family, .port = port, .length = 4});
	rig_run();
	is_answered = out->sent_count == 1 && udp_rig_read(out->sent[0], false).port == port &&
	              memcmp(frame_of(out->sent[0]) + out->sent[0]->data_len - 4, "6789", 4) == 0;
	rig_collect(PORT_OUT);
	return is_answered;
}
