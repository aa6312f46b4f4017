/* Between fwd's addresses and sockrx's. */
#pragma once

#include <string.h>

#include <sockrx/socket.h>

#include "config/endpoint.h"

static inline struct endpoint endpoint_from_sockrx(struct sockrx_address address)
{
	return (struct endpoint){ip_address_of(address.family == AF_INET ? IPV4 : IPV6, address.ip),
	                         address.port};
}

static inline struct sockrx_address endpoint_to_sockrx(const struct endpoint *endpoint)
{
	struct sockrx_address result = {.family = ip_socket_family(endpoint->address.family),
	                                .port = endpoint->port};

	memcpy(result.ip, endpoint->address.bytes, sizeof(result.ip));
	return result;
}

static inline struct sockrx_prefix prefix_to_sockrx(const struct ip_prefix *prefix)
{
	struct sockrx_prefix result = {.family = ip_socket_family(prefix->address.family),
	                               .length = prefix->length};

	memcpy(result.ip, prefix->address.bytes, sizeof(result.ip));
	return result;
}

static inline struct endpoint_text sockrx_address_text(struct sockrx_address address)
{
	struct endpoint endpoint = endpoint_from_sockrx(address);

	return endpoint_text(&endpoint);
}
