/*
 * All that can touch a transit packet in Linux, whichever interface it comes in by, and that the
 * fast path does not do itself. A family is on the fast path only while every check has found that
 * its subject is absent. What a check cannot read counts as present.
 *
 * interface.h has what belongs to one interface.
 */
#pragma once

#include "fwd/linux/bpf_watcher.h"
#include "fwd/linux/netlink.h"
#include "fwd/mirror/cause/module_files.h"
#include "fwd/mirror/cause/ruleset.h"
#include "fwd/table/fib.h"

enum namespace_check {
	CHECK_RULES,
	CHECK_IPSEC,
	CHECK_NFTABLES,
	CHECK_XTABLES,
	CHECK_IPVS,
	CHECK_NETFILTER_BPF,
	CHECK_MODULES,
	CHECK_NAT_ENTRIES,
	CHECK_SYSCTLS,
	NAMESPACE_CHECKS
};

/* What one check has found. */
struct finding {
	struct cause causes[IP_FAMILIES];
	struct cause input[IP_FAMILIES]; /* something may stop or change what is for the router */
	bool has_nat_chain[IP_FAMILIES]; /* even an empty one keeps translations going */
};

/* What the part for ip rules has found of one family. */
struct rule_findings {
	int error;         /* an errno, or 0 */
	bool are_bypassed; /* there are others than the stock ones, and fwd is told to ignore them
	                    */
};

struct namespace_causes {
	const struct netns *netns;
	const struct fib *fib;
	/* Closed where the kernel lacks the subsystem. */
	struct netlink *netfilter, *xfrm;
	bool bypasses_firewall;
	struct ruleset_findings ruleset; /* zeroed if it does */
	struct rule_findings rules[IP_FAMILIES];

	struct finding findings[NAMESPACE_CHECKS];
	bool has_run;           /* the findings are not just zeroed */
	bool cannot_list_hooks; /* the kernel has no nfnetlink_hook */
	struct judged_modules modules;

	struct bpf_watcher *bpf_watcher; /* NULL if fwd can look for itself */
	struct netfilter_links netfilter_links;
};

/* Runs every check. Returns whether any finding changed. */
bool namespace_causes_refresh(struct namespace_causes *causes);

/* Runs the checks of what changes without a notification. Returns whether any finding changed. */
bool namespace_causes_poll(struct namespace_causes *causes);

/* The first cause that `bypass`, a bit for each enum bypass_kind, leaves in force. Or NULL. */
const char *namespace_cause(const struct namespace_causes *causes, enum ip_family family,
                            unsigned bypass);

/* The first cause that is of one of these `kinds`, or NULL. */
const char *namespace_cause_among(const struct namespace_causes *causes, enum ip_family family,
                                  unsigned kinds);

/* The first `input` that `bypass` leaves in force, or NULL. */
const char *namespace_input_cause(const struct namespace_causes *causes, enum ip_family family,
                                  unsigned bypass);
