/* Reads some interfaces and the VLANs on them, with the sysctls under conf/all counted in. */
#pragma once

#include "fwd/base/array.h"
#include "fwd/linux/link.h"

struct link_survey {
	ARRAY(struct link) links; /* those asked for, in order, and then the VLANs */
};

/*
 * Returns 0, or -errno with nothing to free. -EAGAIN means that it raced a change.
 *
 * Only `with_vlans` makes its cost depend on other interfaces: a kernel whose VLAN module is not
 * loaded answers the request for VLANs with every link that it has.
 */
int link_survey(struct netlink *netlink, const int *ifindexes, unsigned count, bool with_vlans,
                struct link_survey *survey);

/* Sets `link->numbered`. Returns 0, or -errno and leaves it as it was. */
int link_read_numbered(struct netlink *netlink, struct link *link);
