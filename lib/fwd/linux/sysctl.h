/* Turns on the sysctls that make Linux a router, and logs them. */
#pragma once

#include "fwd/base/ip.h"
#include "fwd/linux/netns.h"

/* The namespace-wide settings that were off, so that a failed start can put them back. */
struct sysctl_undo {
	bool ipv6_forwarding;
	bool ipv4_default_forwarding;
	bool multipath_use_neigh;
};

/* `changed` gets a bit for each that was off. */
int sysctl_prepare_twin(const struct netns *netns, const char *name, unsigned *changed,
                        struct error *error);
void sysctl_restore_twin(const struct netns *netns, const char *name, unsigned changed);

/* `shared` says that the namespace has other interfaces, which IPv6 forwarding will affect. */
int sysctl_prepare_namespace(const struct netns *netns, bool shared, struct sysctl_undo *undo,
                             struct error *error);
void sysctl_restore_namespace(const struct netns *netns, const struct sysctl_undo *undo);

/* What Linux hashes to choose among equal paths, as enum flow_field. */
uint8_t sysctl_flow_fields(const struct netns *netns, enum ip_family family);
