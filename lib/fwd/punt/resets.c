#include "fwd/punt/resets.h"

#include "fwd/linux/conntrack.h"
#include "fwd/packet/parse.h"

void reset_prepare(struct netlink *netfilter, const uint8_t *frame, size_t length)
{
	static const struct conntrack_request forget = {.forgets_acks = 1 << FLOW_ORIGINAL |
	                                                                1 << FLOW_REPLY};
	const size_t tag = frame_is_tagged(frame) ? TAG_BYTES : 0;
	const enum ip_family family =
		read_be16(frame + tag + FRAME_TYPE) == RTE_ETHER_TYPE_IPV4 ? IPV4 : IPV6;
	const struct ip_packet ip = ip_parse_frame(frame + tag, length - tag, family);
	const uint8_t *ports = ip.header + ip.transport.offset;
	const struct flow_tuple tuple = {ip_address_of(family, ip.source),
	                                 ip_address_of(family, ip.destination), read_be16(ports),
	                                 read_be16(ports + 2), IPPROTO_TCP};

	if (netfilter->socket == NULL)
		return;
	conntrack_put_request(netfilter->request, &tuple, &forget);
	/* The only answer is a refusal, if the entry has gone. */
	if (netlink_send(netfilter) == 0)
		netlink_discard(netfilter);
}
