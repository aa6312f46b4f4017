/* Addresses and prefixes of either family. Unused bytes are zero, so memcmp compares them. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* For fields at any address. On x86, DPDK's unaligned types still demand alignment. */
typedef uint16_t loose_uint16_t __attribute__((aligned(1)));
typedef uint32_t loose_uint32_t __attribute__((aligned(1)));
typedef uint64_t loose_uint64_t __attribute__((aligned(1)));

enum ip_family {
	IPV4,
	IPV6,
};

enum {
	IP_FAMILIES = 2,
	IP_ADDRESS_BYTES = 16,
	IP_ADDRESS_WORDS = IP_ADDRESS_BYTES / sizeof(uint32_t),
};

struct ip_address {
	uint8_t family; /* enum ip_family */
	uint8_t bytes[IP_ADDRESS_BYTES];
};

struct ip_prefix {
	struct ip_address address;
	uint8_t length;
};

/* Returned by value, so that it can stand in a printf argument list. */
struct ip_text {
	char text[52];
};

static inline unsigned ip_bits(enum ip_family family)
{
	return family == IPV4 ? 32 : 128;
}

static inline const char *ip_family_name(enum ip_family family)
{
	return family == IPV4 ? "IPv4" : "IPv6";
}

/* AF_INET or AF_INET6. */
int ip_socket_family(enum ip_family family);

struct ip_address ip_address_of(enum ip_family family, const void *bytes);
bool ip_address_parse(const char *text, struct ip_address *address);
struct ip_text ip_address_text(const struct ip_address *address);

/* The first `length` bits of `address`. */
struct ip_prefix ip_prefix_of(const struct ip_address *address, unsigned length);
struct ip_prefix ip_host_prefix(const struct ip_address *address);
bool ip_prefix_is_host(const struct ip_prefix *prefix);
bool ip_prefix_contains(const struct ip_prefix *prefix, const struct ip_address *address);
bool ip_prefix_covers(const struct ip_prefix *outer, const struct ip_prefix *inner);
struct ip_text ip_prefix_text(const struct ip_prefix *prefix);
