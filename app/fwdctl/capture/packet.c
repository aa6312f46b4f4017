/* Only as much is decoded as tells one flow from another. tcpdump and tshark do the rest. */
#include "capture/packet.h"

#include <arpa/inet.h>
#include <net/ethernet.h>
#include <stdio.h>
#include <string.h>

#include "answer.h"
#include "fwd/base/clock.h"

struct packet_summary {
	char protocol[24];
	char source[INET6_ADDRSTRLEN], destination[INET6_ADDRSTRLEN];
	int vlan, ttl, source_port, destination_port; /* -1 if there is none */
};

static unsigned be16(const uint8_t *at)
{
	return at[0] << 8 | at[1];
}

static void read_payload(struct packet_summary *summary, uint8_t protocol, const uint8_t *payload,
                         long length)
{
	static const char *const names[256] = {
		[IPPROTO_ICMP] = "ICMP", [IPPROTO_IGMP] = "IGMP",     [IPPROTO_TCP] = "TCP",
		[IPPROTO_UDP] = "UDP",   [IPPROTO_GRE] = "GRE",       [IPPROTO_ESP] = "ESP",
		[89] = "OSPF",           [IPPROTO_ICMPV6] = "ICMPv6", [112] = "VRRP",
	};

	if (names[protocol] != NULL)
		snprintf(summary->protocol, sizeof(summary->protocol), "%s", names[protocol]);
	else
		snprintf(summary->protocol, sizeof(summary->protocol), "protocol %u", protocol);
	if ((protocol == IPPROTO_TCP || protocol == IPPROTO_UDP) && length >= 4) {
		summary->source_port = be16(payload);
		summary->destination_port = be16(payload + 2);
	}
}

static void read_addresses(struct packet_summary *summary, int family, const uint8_t *source,
                           const uint8_t *destination)
{
	inet_ntop(family, source, summary->source, sizeof(summary->source));
	inet_ntop(family, destination, summary->destination, sizeof(summary->destination));
}

static void read_network(struct packet_summary *summary, unsigned type, const uint8_t *header,
                         long length)
{
	if (type == ETHERTYPE_IP && length >= 20) {
		long size = 4 * (header[0] & 0xf);
		bool has_ports = size >= 20 && (be16(header + 6) & 0x1fff) == 0;

		read_addresses(summary, AF_INET, header + 12, header + 16);
		summary->ttl = header[8];
		read_payload(summary, header[9], header + size, has_ports ? length - size : 0);
	} else if (type == ETHERTYPE_IPV6 && length >= 40) {
		read_addresses(summary, AF_INET6, header + 8, header + 24);
		summary->ttl = header[7];
		read_payload(summary, header[6], header + 40, length - 40);
	} else if (type == ETHERTYPE_ARP && length >= 28) {
		read_addresses(summary, AF_INET, header + 14, header + 24);
		snprintf(summary->protocol, sizeof(summary->protocol), "ARP %s",
		         be16(header + 6) == 1 ? "request" : "reply");
	} else {
		snprintf(summary->protocol, sizeof(summary->protocol), "type 0x%04x", type);
	}
}

static void write_mac(char text[INET6_ADDRSTRLEN], const uint8_t *mac)
{
	snprintf(text, INET6_ADDRSTRLEN, "%02x:%02x:%02x:%02x:%02x:%02x", mac[0], mac[1], mac[2],
	         mac[3], mac[4], mac[5]);
}

static struct packet_summary summarize(const struct captured_packet *packet)
{
	struct packet_summary summary = {"?", "?", "?", -1, -1, -1, -1};
	const uint8_t *frame = packet->bytes;
	long length = packet->record.captured, header = ETHER_HDR_LEN;

	if (length < header)
		return summary;
	write_mac(summary.source, frame + ETHER_ADDR_LEN);
	write_mac(summary.destination, frame);
	if (be16(frame + header - 2) == ETHERTYPE_VLAN && length >= header + 4) {
		summary.vlan = be16(frame + header) & 0xfff;
		header += 4;
	}
	read_network(&summary, be16(frame + header - 2), frame + header, length - header);
	return summary;
}

static void print_end(const char *address, int port)
{
	if (port < 0)
		fputs(address, stdout);
	else
		printf(strchr(address, ':') != NULL ? "[%s]:%d" : "%s:%d", address, port);
}

void packet_print(const struct captured_packet *packet)
{
	time_t seconds = packet->record.time / NANOSECONDS_PER_SECOND;
	struct packet_summary summary = summarize(packet);
	struct tm local;
	char clock[16];

	strftime(clock, sizeof(clock), "%T", localtime_r(&seconds, &local));
	printf("%s.%06u %s %-7s ", clock,
	       (unsigned)(packet->record.time % NANOSECONDS_PER_SECOND / 1000), packet->port,
	       capture_event_name(packet->record.point));
	if (summary.vlan >= 0)
		printf("vlan %d ", summary.vlan);
	print_end(summary.source, summary.source_port);
	fputs(" > ", stdout);
	print_end(summary.destination, summary.destination_port);
	printf(" %s, ", summary.protocol);
	if (summary.ttl >= 0)
		printf("ttl %d, ", summary.ttl);
	printf("%u bytes%s%s%s%s\n", packet->record.length, *packet->reason != '\0' ? ": " : "",
	       packet->reason, packet->rule != NULL ? ", by " : "", text(packet->rule, "name"));
}

static json_t *hex_of(const struct captured_packet *packet)
{
	static const char digits[] = "0123456789abcdef";
	char hex[2 * CAPTURE_SNAPLEN_MAX];
	size_t length = 0;

	for (unsigned i = 0; i < packet->record.captured; i++) {
		hex[length++] = digits[packet->bytes[i] >> 4];
		hex[length++] = digits[packet->bytes[i] & 0xf];
	}
	return json_stringn_nocheck(hex, length);
}

static json_t *optional(int number)
{
	return number >= 0 ? json_integer(number) : json_null();
}

void packet_print_json(const struct captured_packet *packet)
{
	struct packet_summary summary = summarize(packet);
	json_t *object =
		json_pack("{s:I, s:s, s:s, s:s?, s:I, s:o, s:s, s:s, s:o, s:s, s:o, s:o, s:o}",
	                  "time_ns", (json_int_t)packet->record.time, "port", packet->port, "point",
	                  capture_event_name(packet->record.point), "reason",
	                  *packet->reason != '\0' ? packet->reason : NULL, "length",
	                  (json_int_t)packet->record.length, "vlan", optional(summary.vlan),
	                  "protocol", summary.protocol, "source", summary.source, "source_port",
	                  optional(summary.source_port), "destination", summary.destination,
	                  "destination_port", optional(summary.destination_port), "ttl",
	                  optional(summary.ttl), "data", hex_of(packet));

	json_object_set(object, "rule", packet->rule ?: json_null());
	print_json_line(object);
	json_decref(object);
}
