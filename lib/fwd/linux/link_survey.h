/* Reads some interfaces and the VLANs on them, with the sysctls under conf/all counted in. */
#pragma once

#include "fwd/linux/link.h"

struct link_survey {
	struct link *links; /* those asked for, in order, and then the VLANs; for free() */
	size_t count;
};

/* Returns 0, or -errno with nothing to free. -EAGAIN means that it raced a change. */
int link_survey(struct netlink *netlink, const int *ifindexes, unsigned count,
                struct link_survey *survey);
