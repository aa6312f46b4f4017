/* An address and a port, as `listen` takes them: 198.18.0.1:5201 or [2001:db8::1]:5201. */
#pragma once

#include <sys/socket.h>

#include "fwd/base/error.h"
#include "fwd/base/ip.h"

struct endpoint {
	struct ip_address address;
	uint16_t port;
};

/* Returned by value, so that it can stand in a printf argument list. */
struct endpoint_text {
	char text[sizeof(struct ip_text) + sizeof("[]:65535")];
};

int endpoint_parse(const char *text, struct endpoint *endpoint, struct error *error);
struct endpoint_text endpoint_text(const struct endpoint *endpoint);

/* Returns the length of what it has put in `address`. */
socklen_t endpoint_sockaddr(const struct endpoint *endpoint, struct sockaddr_storage *address);

/* Whether a listener on one would take connections that are meant for the other. */
bool endpoint_overlaps(const struct endpoint *a, const struct endpoint *b);
