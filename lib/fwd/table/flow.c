#include "fwd/table/flow.h"

#include <stddef.h>

/* One's complement sums are the same in either byte order (RFC 1071 2), so none is swapped. */
static uint32_t sum_change(const void *old, const void *new, size_t size)
{
	uint32_t sum = 0;

	for (size_t at = 0; at < size / 2; at++)
		sum += (uint16_t) ~((const loose_uint16_t *)old)[at] +
		       ((const loose_uint16_t *)new)[at];
	return sum;
}

static uint16_t fold(uint32_t sum)
{
	return sum % UINT16_MAX ?: UINT16_MAX;
}

static struct flow_ends ends_of(const struct flow_tuple *tuple)
{
	struct flow_ends ends = {.ports = ports_of_tuple(tuple)};

	if (tuple->source.family == IPV4) {
		memcpy(&ends.source, tuple->source.bytes, sizeof(ends.source));
		memcpy(&ends.destination, tuple->destination.bytes, sizeof(ends.destination));
	}
	return ends;
}

static struct flow_addresses addresses_of(const struct flow_tuple *tuple)
{
	struct flow_addresses addresses;

	memcpy(addresses.source, tuple->source.bytes, IP_ADDRESS_BYTES);
	memcpy(addresses.destination, tuple->destination.bytes, IP_ADDRESS_BYTES);
	return addresses;
}

void flow_init(struct flow *flow, const struct flow_tuple *arrives, const struct flow_tuple *leaves)
{
	const struct flow_addresses old = addresses_of(arrives), new = addresses_of(leaves);
	const enum ip_family family = arrives->source.family;
	uint32_t addresses = sum_change(&old, &new, sizeof(old));

	memset((uint8_t *)flow + sizeof(flow->gate), 0, sizeof(*flow) - sizeof(flow->gate));
	flow->protocol = arrives->protocol;
	flow->arrives = ends_of(arrives);
	flow->leaves = ends_of(leaves);
	if (family == IPV6) {
		flow_as_ipv6(flow)->arrives = old;
		flow_as_ipv6(flow)->leaves = new;
	}
	if (flow_tuple_equal(arrives, leaves))
		return;
	flow->ip_delta = fold(addresses);
	/* ICMP alone has no pseudo-header. */
	if (family == IPV4 && flow_tuple_is_echo(arrives))
		addresses = 0;
	flow->transport_delta = fold(addresses + sum_change(&flow->arrives.ports,
	                                                    &flow->leaves.ports, sizeof(uint32_t)));
}

struct flow_tuple flow_tuple_of(const struct flow *flow, enum ip_family family)
{
	const struct flow_addresses *wide = family == IPV6 ? &flow_as_ipv6(flow)->arrives : NULL;
	const uint32_t ports = __builtin_bswap32(flow->arrives.ports);

	return (struct flow_tuple){
		ip_address_of(family,
	                      wide != NULL ? (const void *)wide->source : &flow->arrives.source),
		ip_address_of(family, wide != NULL ? (const void *)wide->destination
	                                           : &flow->arrives.destination),
		ports >> 16,
		ports & UINT16_MAX,
		flow->protocol,
	};
}
