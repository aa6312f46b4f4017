#include "fwd/base/ip.h"

#include <arpa/inet.h>
#include <stdio.h>
#include <string.h>

int ip_socket_family(enum ip_family family)
{
	return family == IPV4 ? AF_INET : AF_INET6;
}

struct ip_address ip_address_of(enum ip_family family, const void *bytes)
{
	struct ip_address address = {.family = family};

	if (family == IPV4)
		memcpy(address.bytes, bytes, sizeof(struct in_addr));
	else
		memcpy(address.bytes, bytes, sizeof(struct in6_addr));
	return address;
}

bool ip_address_parse(const char *text, struct ip_address *address)
{
	*address = (struct ip_address){.family = strchr(text, ':') != NULL ? IPV6 : IPV4};
	return inet_pton(ip_socket_family(address->family), text, address->bytes) == 1;
}

struct ip_text ip_address_text(const struct ip_address *address)
{
	struct ip_text out;

	inet_ntop(ip_socket_family(address->family), address->bytes, out.text, sizeof(out.text));
	return out;
}

/* The first or second eight bytes of an address, less what lies beyond its first `length` bits. */
static uint64_t half_of(const struct ip_address *address, unsigned half, unsigned length)
{
	unsigned bits = length > 64 * half ? length - 64 * half : 0;
	uint64_t mask = bits < 64 ? ~(UINT64_MAX >> bits) : UINT64_MAX;

	return ((const loose_uint64_t *)address->bytes)[half] & __builtin_bswap64(mask);
}

struct ip_prefix ip_prefix_of(const struct ip_address *address, unsigned length)
{
	struct ip_prefix prefix = {.address.family = address->family, .length = length};

	for (unsigned half = 0; half < 2; half++)
		((loose_uint64_t *)prefix.address.bytes)[half] = half_of(address, half, length);
	return prefix;
}

struct ip_prefix ip_host_prefix(const struct ip_address *address)
{
	return (struct ip_prefix){*address, ip_bits(address->family)};
}

bool ip_prefix_is_host(const struct ip_prefix *prefix)
{
	return prefix->length == ip_bits(prefix->address.family);
}

bool ip_prefix_contains(const struct ip_prefix *prefix, const struct ip_address *address)
{
	const loose_uint64_t *halves = (const loose_uint64_t *)prefix->address.bytes;

	return address->family == prefix->address.family &&
	       half_of(address, 0, prefix->length) == halves[0] &&
	       half_of(address, 1, prefix->length) == halves[1];
}

bool ip_prefix_covers(const struct ip_prefix *outer, const struct ip_prefix *inner)
{
	return outer->length <= inner->length && ip_prefix_contains(outer, &inner->address);
}

struct ip_text ip_prefix_text(const struct ip_prefix *prefix)
{
	struct ip_text out = ip_address_text(&prefix->address);
	size_t used = strlen(out.text);

	snprintf(out.text + used, sizeof(out.text) - used, "/%u", prefix->length);
	return out;
}
