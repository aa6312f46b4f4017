#include "fwd/table/flow.h"

#include "fwd/packet/checksum.h"

static struct ipv4_ends ipv4_ends_of(const struct flow_tuple *tuple)
{
	struct ipv4_ends ends = {.ports = ports_of_tuple(tuple)};

	memcpy(&ends.source, tuple->source.bytes, sizeof(ends.source));
	memcpy(&ends.destination, tuple->destination.bytes, sizeof(ends.destination));
	return ends;
}

static void init_ipv4(struct ipv4_flow *flow, const struct flow_tuple *arrives,
                      const struct flow_tuple *leaves)
{
	const struct ipv4_ends old = ipv4_ends_of(arrives), new = ipv4_ends_of(leaves);
	const uint64_t addresses = checksum_change(&old, &new, 2 * sizeof(old.source));
	const uint64_t ports = checksum_change(&old.ports, &new.ports, sizeof(old.ports));

	flow->arrives = old;
	flow->leaves = new;
	flow->ip_delta = checksum_delta(addresses);
	/* ICMP alone has no pseudo-header. */
	flow->transport_delta =
		checksum_delta(ports + (flow_tuple_is_echo(arrives) ? 0 : addresses));
}

void flow_init(struct flow *flow, const struct flow_tuple *arrives, const struct flow_tuple *leaves)
{
	memset((uint8_t *)flow + sizeof(flow->gate), 0, sizeof(*flow) - sizeof(flow->gate));
	flow->protocol = arrives->protocol;
	if (arrives->source.family == IPV4) {
		init_ipv4(&flow->ipv4, arrives, leaves);
		return;
	}
	flow->ipv6.ports = ports_of_tuple(arrives);
	memcpy(flow->ipv6.source, arrives->source.bytes, IP_ADDRESS_BYTES);
	memcpy(flow->ipv6.destination, arrives->destination.bytes, IP_ADDRESS_BYTES);
}

struct flow_tuple flow_tuple_of(const struct flow *flow, enum ip_family family)
{
	const uint8_t *addresses = flow_old_addresses(flow, family);
	const uint32_t ports = __builtin_bswap32(flow_old_ports(flow, family));

	return (struct flow_tuple){
		ip_address_of(family, addresses),
		ip_address_of(family, addresses + ip_bits(family) / 8),
		ports >> 16,
		ports & UINT16_MAX,
		flow->protocol,
	};
}
