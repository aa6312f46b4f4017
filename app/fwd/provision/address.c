#include "provision/address.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "syntax/lines.h"
#include "syntax/value.h"

enum {
	ADDRESSES_MAX = 4096,
};

bool address_is_unspecified(const struct ip_address *address)
{
	static const uint8_t zero[IP_ADDRESS_BYTES];

	return memcmp(address->bytes, zero, sizeof(zero)) == 0;
}

bool address_is_loopback(const struct ip_address *address)
{
	static const uint8_t one[IP_ADDRESS_BYTES] = {[IP_ADDRESS_BYTES - 1] = 1};

	if (address->family == IPV4)
		return address->bytes[0] == 127;
	return memcmp(address->bytes, one, sizeof(one)) == 0;
}

bool address_is_ipv6_link_local(const struct ip_address *address)
{
	return address->family == IPV6 && address->bytes[0] == 0xfe &&
	       (address->bytes[1] & 0xc0) == 0x80;
}

bool address_is_unicast(const struct ip_address *address)
{
	if (address_is_unspecified(address) || address_is_loopback(address))
		return false;
	if (address->family == IPV6)
		return address->bytes[0] != 0xff;
	return address->bytes[0] >> 4 != 0xe && memcmp(address->bytes, "\xff\xff\xff\xff", 4) != 0;
}

struct ip_prefix address_subnet(const struct provision_address *address)
{
	return ip_prefix_of(&address->prefix.address, address->prefix.length);
}

static bool is_on(const struct provision_address *address, const char *device)
{
	return device[0] == '\0' || strcmp(device, address->device) == 0;
}

const struct provision_address *address_equal_to(const struct provision *provision,
                                                 const char *device,
                                                 const struct ip_address *wanted)
{
	for (size_t i = 0; i < provision->addresses.count; i++) {
		const struct provision_address *address = &provision->addresses.items[i];

		if (is_on(address, device) &&
		    memcmp(&address->prefix.address, wanted, sizeof(*wanted)) == 0)
			return address;
	}
	return NULL;
}

const struct provision_address *address_on_link_with(const struct provision *provision,
                                                     const char *device,
                                                     const struct ip_address *host)
{
	const struct provision_address *best = NULL;

	for (size_t i = 0; i < provision->addresses.count; i++) {
		const struct provision_address *address = &provision->addresses.items[i];
		struct ip_prefix subnet = address_subnet(address);

		if (is_on(address, device) && ip_prefix_contains(&subnet, host) &&
		    (best == NULL || subnet.length > best->prefix.length))
			best = address;
	}
	return best;
}

static bool has_four_octets(const char *text)
{
	unsigned dots = 0;

	for (; *text != '/'; text++)
		dots += *text == '.';
	return dots == 3;
}

static int parse(const char *text, struct ip_prefix *prefix, struct error *error)
{
	int result;

	if (strpbrk(text, ", ") != NULL)
		return error_set(error, EINVAL,
		                 "`%.100s` is not one ADDRESS/LENGTH\n"
		                 "  give each address a line of its own, without spaces",
		                 text);
	result = value_prefix(text, prefix, error);
	if (result != 0)
		return result;
	if (strchr(text, '/') == NULL || prefix->length == 0)
		return error_set(error, EINVAL,
		                 "the address %s needs the length of its subnet\n  as in %s/%u",
		                 text, ip_address_text(&prefix->address).text,
		                 prefix->address.family == IPV4 ? 24 : 64);
	/* Refuse a short form such as 198.18/15: it suits a route, but here it is a slip. */
	if (prefix->address.family == IPV4 && !has_four_octets(text))
		return error_set(error, EINVAL, "the address %s lacks some of its four numbers",
		                 text);
	if (!address_is_unicast(&prefix->address))
		return error_set(error, EINVAL, "%s is not an address that a port can have", text);
	return 0;
}

static int add(struct provision *provision, const struct provision_address *address,
               struct error *error)
{
	const struct provision_address *same =
		address_equal_to(provision, address->device, &address->prefix.address);

	if (same != NULL)
		return error_set(error, EEXIST, "port %s already has the address %s, on line %u",
		                 same->device, ip_address_text(&same->prefix.address).text,
		                 same->origin.line);
	if (provision->addresses.count == ADDRESSES_MAX)
		return error_set(error, E2BIG, "the ports can have %d addresses in all",
		                 ADDRESSES_MAX);
	if (!array_push(&provision->addresses, *address))
		return error_set(error, ENOMEM, "out of memory");
	return 0;
}

int provision_add_address(struct provision *provision, const char *twin, const char *text,
                          struct origin origin, struct error *error)
{
	struct provision_address address = {.origin = origin};
	int result = value_interface(twin, address.device, error);

	if (result == 0)
		result = parse(text, &address.prefix, error);
	if (result == 0)
		result = add(provision, &address, error);
	return locate_error(result, origin.path, origin.line, error);
}
