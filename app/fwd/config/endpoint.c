#include "config/endpoint.h"

#include <errno.h>
#include <netinet/in.h>
#include <stdio.h>
#include <string.h>

#include "syntax/value.h"

int endpoint_parse(const char *text, struct endpoint *endpoint, struct error *error)
{
	const char *colon = strrchr(text, ':');
	int length = colon != NULL ? colon - text : 0;
	bool bracketed = length >= 2 && text[0] == '[' && text[length - 1] == ']';
	char host[2 * sizeof(struct ip_text)];
	uint32_t port;
	int result;

	snprintf(host, sizeof(host), "%.*s", length - 2 * bracketed, text + bracketed);
	*endpoint = (struct endpoint){0};
	if (!ip_address_parse(host, &endpoint->address) ||
	    bracketed != (endpoint->address.family == IPV6))
		return error_set(error, EINVAL,
		                 "`%.64s` is not an IP address and a port\n"
		                 "  write ADDRESS:PORT for IPv4, or [ADDRESS]:PORT for IPv6",
		                 text);
	result = value_number("the port", text + length + 1,
	                      (struct number_range){1, UINT16_MAX, 0}, &port, error);
	if (result == 0)
		endpoint->port = port;
	return result;
}

struct endpoint_text endpoint_text(const struct endpoint *endpoint)
{
	struct endpoint_text result;

	snprintf(result.text, sizeof(result.text),
	         endpoint->address.family == IPV6 ? "[%s]:%u" : "%s:%u",
	         ip_address_text(&endpoint->address).text, endpoint->port);
	return result;
}

socklen_t endpoint_sockaddr(const struct endpoint *endpoint, struct sockaddr_storage *address)
{
	struct sockaddr_in *ipv4 = (struct sockaddr_in *)address;
	struct sockaddr_in6 *ipv6 = (struct sockaddr_in6 *)address;

	*address =
		(struct sockaddr_storage){.ss_family = ip_socket_family(endpoint->address.family)};
	if (endpoint->address.family == IPV4) {
		ipv4->sin_port = htons(endpoint->port);
		memcpy(&ipv4->sin_addr, endpoint->address.bytes, sizeof(ipv4->sin_addr));
		return sizeof(*ipv4);
	}
	ipv6->sin6_port = htons(endpoint->port);
	memcpy(&ipv6->sin6_addr, endpoint->address.bytes, sizeof(ipv6->sin6_addr));
	return sizeof(*ipv6);
}

static bool is_wildcard(const struct ip_address *address)
{
	return memcmp(address->bytes, &in6addr_any, sizeof(address->bytes)) == 0;
}

bool endpoint_overlaps(const struct endpoint *a, const struct endpoint *b)
{
	return a->port == b->port && a->address.family == b->address.family &&
	       (is_wildcard(&a->address) || is_wildcard(&b->address) ||
	        memcmp(&a->address, &b->address, sizeof(a->address)) == 0);
}
