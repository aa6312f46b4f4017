#include "fwd/packet/parse.h"

struct transport ipv6_walk_extension_headers(const uint8_t *header, unsigned size)
{
	struct transport transport = {.protocol = ((const struct rte_ipv6_hdr *)header)->proto};
	unsigned offset = sizeof(struct rte_ipv6_hdr);
	bool is_first = true;

	while (is_first && ipv6_is_extension_header(transport.protocol) &&
	       offset + EXTENSION_UNIT <= size) {
		const uint8_t *extension = header + offset;

		offset += EXTENSION_UNIT;
		if (transport.protocol == IPPROTO_FRAGMENT) {
			is_first = (read_be16(extension + 2) & RTE_IPV6_EHDR_FO_MASK) == 0;
			transport.more_fragments |=
				read_be16(extension + 2) & RTE_IPV6_EHDR_MF_MASK;
			if (!transport.is_fragment)
				transport.fragment_protocol = extension[0];
			transport.is_fragment = true;
		} else {
			offset += EXTENSION_UNIT * extension[1];
			transport.has_routing_header |= transport.protocol == IPPROTO_ROUTING;
		}
		transport.protocol = extension[0];
	}
	transport.is_later_fragment = !is_first;
	if (!transport.is_fragment)
		transport.fragment_protocol = transport.protocol;
	if (is_first && !ipv6_is_extension_header(transport.protocol) &&
	    offset <= RTE_MIN(size, (unsigned)UINT16_MAX)) {
		transport.offset = offset;
		transport.size = size - offset;
	}
	return transport;
}
