/* The addresses of the twins. */
#pragma once

#include "provision/provision.h"

struct provision_address {
	struct origin origin;
	struct ip_prefix prefix; /* with its host bits */
	char device[IFNAMSIZ];
};

bool address_is_unspecified(const struct ip_address *address);
bool address_is_loopback(const struct ip_address *address);
bool address_is_ipv6_link_local(const struct ip_address *address);

/* Whether a host on a link can have it: not unspecified, loopback, multicast or all ones. */
bool address_is_unicast(const struct ip_address *address);

/* The subnet that Linux routes to the twin because of this address. */
struct ip_prefix address_subnet(const struct provision_address *address);

/* These search the twin `device`, or all twins if it is "". They return NULL for none. */
const struct provision_address *address_equal_to(const struct provision *provision,
                                                 const char *device,
                                                 const struct ip_address *wanted);
const struct provision_address *address_on_link_with(const struct provision *provision,
                                                     const char *device,
                                                     const struct ip_address *host);
