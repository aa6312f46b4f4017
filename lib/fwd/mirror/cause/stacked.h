/*
 * Looks for interfaces such as ipvlan and MACsec, which take frames from the one below them before
 * IP sees any. Linux names the lower one only on the upper, which is often in a container's
 * namespace. So a scan goes through these stages, a little in each step:
 *
 *   1. It reads the links of this namespace, and of all that have a name or a number here.
 *   2. It asks each interface of ours whether it has a receive handler.
 *   3. If the links do not explain one, or macvlans may have come, it has the namespaces of all
 *      processes numbered, and reads the links again. What is unexplained then is a cause, though
 *      it may be harmless.
 */
#pragma once

#include "fwd/linux/nsid.h"
#include "fwd/mirror/cause/interface.h"

/* The interfaces of interest. They may change between the steps of a scan. */
struct stacked_subjects {
	hooks_finder *find;
	/* As `find`, but gives the nth, or NULL past the last. */
	struct interface_hooks *(*at)(void *context, size_t nth, const struct link **link);
	void *context;
};

struct stacked_scan {
	bool is_running;
	/* The last scan met macvlans. In another namespace they change without a notification. */
	bool needs_repeating;

	const struct netns *netns;
	bool is_dumping, is_in_own_namespace, has_numbered_processes;
	bool may_have_new_macvlan;  /* one that is down shows no sign of itself beside another */
	struct nsid_list nsids;     /* `others` are those still to be read */
	ARRAY(uint64_t) upper_macs; /* of all links on one in our namespace */
	struct bridged_macs bridged;
	int failure; /* to keep one of those */
	struct netlink netlink;
};

int stacked_scan_open(struct stacked_scan *scan, const struct netns *netns);
void stacked_scan_close(struct stacked_scan *scan);

/*
 * Begins a scan, or goes on with the running one. It adds what it finds to `stacked_so_far` in the
 * subjects' hooks. Returns 1 if the scan is still running, 0 at its end, or -errno.
 */
int stacked_scan_step(struct stacked_scan *scan, struct stacked_subjects subjects);

/* Moves the last scan's macvlans in bridge mode to `macs`. Returns whether that is a change. */
bool stacked_scan_take_bridged(struct stacked_scan *scan, struct bridged_macs *macs);
