/* The IP parser, on IPv6 extension headers, fragments and packets that end early. */
#include <criterion/criterion.h>

#include "fwd/packet/flow_hash.h"

struct built {
	uint8_t frame[256];
	unsigned length;
	uint8_t *next_header; /* the field that names what is added next */
};

static void begin_ipv6(struct built *built)
{
	*built = (struct built){.length = IPV6_PAYLOAD};
	built->frame[FRAME_IP] = 0x60;
	built->next_header = &built->frame[IPV6_NEXT_HEADER];
}

static uint8_t *add(struct built *built, uint8_t protocol, unsigned bytes)
{
	uint8_t *header = built->frame + built->length;

	*built->next_header = protocol;
	built->next_header = header;
	built->length += bytes;
	write_be16(built->frame + IPV6_LENGTH, built->length - IPV6_PAYLOAD);
	if (protocol != IPPROTO_FRAGMENT)
		header[1] = bytes / 8 - 1;
	return header;
}

static void add_fragment(struct built *built, uint16_t offset, bool more)
{
	write_be16(add(built, IPPROTO_FRAGMENT, 8) + 2, offset | more);
}

static struct ip_packet parsed(const struct built *built)
{
	return ip_parse_frame(built->frame, built->length, IPV6);
}

Test(parse, finds_udp_behind_extension_headers)
{
	struct ip_packet packet;
	struct built built;
	const uint8_t *udp;

	begin_ipv6(&built);
	add(&built, IPPROTO_HOPOPTS, 8);
	add(&built, IPPROTO_ROUTING, 24);
	add(&built, IPPROTO_DSTOPTS, 16);
	udp = add(&built, IPPROTO_UDP, 8);
	packet = parsed(&built);
	cr_assert_eq(packet.transport.protocol, IPPROTO_UDP);
	cr_assert_eq(ip_transport(&packet, 8), udp);
	cr_assert_null(ip_transport(&packet, 9));
	cr_assert(packet.transport.has_routing_header && !packet.transport.is_fragment);
}

Test(parse, stops_at_an_authentication_header)
{
	struct built built;

	begin_ipv6(&built);
	add(&built, IPPROTO_AH, 16);
	add(&built, IPPROTO_TCP, 24);
	cr_assert_eq(parsed(&built).transport.protocol, IPPROTO_AH);
}

Test(parse, a_packet_that_ends_among_its_headers_has_no_transport)
{
	struct built built;

	begin_ipv6(&built);
	add(&built, IPPROTO_DSTOPTS, 16);
	add(&built, IPPROTO_UDP, 8);
	for (built.length = IPV6_PAYLOAD; built.length <= IPV6_PAYLOAD + 16; built.length++)
		cr_assert_eq(parsed(&built).transport.size, 0);
	cr_assert_eq(parsed(&built).transport.size, 1);
}

Test(parse, all_fragments_of_a_datagram_are_one_flow)
{
	const unsigned fields = FLOW_PROTOCOL | FLOW_SOURCE_PORT | FLOW_DESTINATION_PORT;
	struct built first, later;

	begin_ipv6(&first);
	add_fragment(&first, 0, true);
	add(&first, IPPROTO_DSTOPTS, 8);
	write_be16(add(&first, IPPROTO_UDP, 8), 53);
	begin_ipv6(&later);
	add_fragment(&later, 16, false);
	add(&later, IPPROTO_DSTOPTS, 8);

	cr_assert_eq(parsed(&first).transport.size, 8);
	cr_assert(parsed(&first).transport.more_fragments);
	cr_assert_eq(parsed(&later).transport.size, 0);
	cr_assert_eq(flow_hash(first.frame, first.length, IPV6, fields),
	             flow_hash(later.frame, later.length, IPV6, fields));
}

Test(parse, ipv4_transport_lies_past_the_options_and_before_the_padding)
{
	uint8_t frame[60] = {[FRAME_IP] = 0x46, [IPV4_LENGTH + 1] = 28};
	struct ip_packet packet = ip_parse_frame(frame, sizeof(frame), IPV4);

	cr_assert_eq(ip_transport(&packet, 4), frame + IPV4_PAYLOAD + 4);
	cr_assert_null(ip_transport(&packet, 5));
	write_be16(frame + IPV4_FRAGMENT, 1);
	cr_assert_eq(ip_parse_frame(frame, sizeof(frame), IPV4).transport.size, 0);
}
