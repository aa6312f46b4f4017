/*
 * The mirror's part for what sends a whole family through Linux: IPsec, and the ip rules and
 * firewalls that fwd cannot run.
 * Any notification about these has all checks of namespace.h run again.
 * ../mirror.h describes the entry points that all parts have.
 */
#pragma once

#include "fwd/mirror/cause/namespace.h"

enum cause_subsystem {
	SUBSYSTEM_NETFILTER,
	SUBSYSTEM_XFRM,
	SUBSYSTEMS
};

struct cause_part {
	struct namespace_causes causes;
	bool changed; /* some finding has; for the owner to clear */

	bool is_outdated;
	/* Closed for a subsystem that the kernel lacks. */
	struct netlink notifications[SUBSYSTEMS], requests[SUBSYSTEMS];
};

int cause_part_open(struct cause_part *part, const struct netns *netns, const struct fib *fib,
                    struct bpf_watcher *bpf_watcher, bool bypasses_firewall, int epoll_fd);
void cause_part_close(struct cause_part *part);
void cause_part_resync(struct cause_part *part);
bool cause_part_step(struct cause_part *part);
void cause_part_poll(struct cause_part *part);
void cause_part_tick(struct cause_part *part);
bool cause_part_is_settled(const struct cause_part *part);

/* Returns 0, or -errno having changed nothing. Ending the bypass cannot fail. */
int cause_part_bypass_firewall(struct cause_part *part, bool is_bypassed, int epoll_fd);

void cause_part_follow_ruleset(struct cause_part *part, const struct ruleset_findings *findings);
void cause_part_follow_rules(struct cause_part *part, enum ip_family family,
                             struct rule_findings findings);
