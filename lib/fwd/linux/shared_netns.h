/* Finds the interfaces of others in the twins' namespace, which fwd must leave as they are. */
#pragma once

#include <net/if.h>

#include "fwd/base/array.h"
#include "fwd/linux/netlink.h"

struct link_name {
	char text[IFNAMSIZ];
};

typedef ARRAY(int) ifindex_list;
typedef ARRAY(struct link_name) link_name_list;

/*
 * Names an interface that is not in `own`, or gives "". The loopback does not count, nor do the
 * fallback devices that tunnel modules put in every namespace. Returns 0 or -errno.
 */
int shared_netns_find_other(struct netlink *netlink, const ifindex_list *own,
                            struct link_name *name);

/*
 * Adds to `list` the interfaces that have routes which Linux itself made from router
 * advertisements. Returns 0 or -errno.
 */
int shared_netns_list_autoconfigured(const struct netns *netns, link_name_list *list);
