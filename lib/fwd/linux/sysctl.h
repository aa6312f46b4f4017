/* Reads and writes the numeric sysctls of a namespace. */
#pragma once

#include "fwd/base/ip.h"
#include "fwd/linux/netns.h"

/* `name` is a path under /proc/sys/net. Gives `otherwise` if the kernel lacks it. */
unsigned sysctl_read(const struct netns *netns, const char *name, unsigned otherwise);

/* Returns 0 or -errno. */
int sysctl_write(const struct netns *netns, const char *name, unsigned value);

/* What Linux hashes to choose among equal paths, as enum flow_field. */
uint8_t sysctl_flow_fields(const struct netns *netns, enum ip_family family);
