/*
 * Looks for interfaces such as ipvlan and MACsec, which take frames from the one below them before
 * IP sees any. Linux shows this only on the upper one, which is often in a container's namespace.
 * So a scan reads the links of this namespace and of all that it can reach, a few in each step.
 */
#pragma once

#include "fwd/base/array.h"
#include "fwd/mirror/cause/interface.h"

struct stacked_scan {
	bool is_running;

	const struct netns *netns;
	int32_t own_nsid;
	ARRAY(int32_t) nsids; /* of the namespaces that are still to be read */
	bool is_in_own_namespace;
	struct netlink netlink;
};

int stacked_scan_open(struct stacked_scan *scan, const struct netns *netns);
void stacked_scan_close(struct stacked_scan *scan);

/*
 * Begins a scan, or goes on with the running one. It adds what it finds to `stacked_so_far` in the
 * hooks that `find` gives. Returns 1 if the scan is still running, 0 at its end, or -errno.
 */
int stacked_scan_step(struct stacked_scan *scan, hooks_finder *find, void *context);
