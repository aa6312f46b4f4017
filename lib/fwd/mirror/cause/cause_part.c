#include "fwd/mirror/cause/cause_part.h"

#include <errno.h>
#include <linux/netfilter/nfnetlink.h>
#include <linux/xfrm.h>
#include <stdlib.h>

static const struct {
	int protocol;
	int groups[2];
} subsystems[SUBSYSTEMS] = {
	[SUBSYSTEM_NETFILTER] = {NETLINK_NETFILTER, {NFNLGRP_NFTABLES}},
	[SUBSYSTEM_XFRM] = {NETLINK_XFRM, {XFRMNLGRP_POLICY}},
};

int cause_part_open(struct cause_part *part, const struct netns *netns, const struct fib *fib,
                    struct bpf_watcher *bpf_watcher, bool bypasses_firewall, int epoll_fd)
{
	part->causes = (struct namespace_causes){
		.netns = netns,
		.fib = fib,
		.bpf_watcher = bpf_watcher,
		.bypasses_firewall = bypasses_firewall,
		.netfilter = &part->requests[SUBSYSTEM_NETFILTER],
		.xfrm = &part->requests[SUBSYSTEM_XFRM],
	};
	cause_part_resync(part);
	for (int i = 0; i < SUBSYSTEMS; i++) {
		int protocol = subsystems[i].protocol;
		int result = netlink_open(&part->requests[i], netns, protocol);

		/* Unless it is bypassed, nftables has a part of its own. */
		if (result == 0 && (i != SUBSYSTEM_NETFILTER || bypasses_firewall))
			result = netlink_listen(&part->notifications[i], netns, protocol,
			                        subsystems[i].groups, epoll_fd);
		/* A kernel without the subsystem has nothing of it to follow. */
		if (result != 0 && result != -EPROTONOSUPPORT)
			return result;
	}
	return 0;
}

int cause_part_bypass_firewall(struct cause_part *part, bool is_bypassed, int epoll_fd)
{
	struct netlink *notifications = &part->notifications[SUBSYSTEM_NETFILTER];
	int result = 0;

	if (is_bypassed && part->requests[SUBSYSTEM_NETFILTER].socket != NULL)
		result = netlink_listen(notifications, part->causes.netns, NETLINK_NETFILTER,
		                        subsystems[SUBSYSTEM_NETFILTER].groups, epoll_fd);
	part->causes.bypasses_firewall = is_bypassed && result == 0;
	if (!part->causes.bypasses_firewall)
		netlink_close(notifications);
	cause_part_resync(part);
	return result;
}

void cause_part_close(struct cause_part *part)
{
	for (int i = 0; i < SUBSYSTEMS; i++) {
		netlink_close(&part->notifications[i]);
		netlink_close(&part->requests[i]);
	}
	free(part->causes.modules.all.items);
}

void cause_part_resync(struct cause_part *part)
{
	part->is_outdated = true;
}

bool cause_part_step(struct cause_part *part)
{
	for (int i = 0; i < SUBSYSTEMS; i++)
		part->is_outdated |= netlink_discard(&part->notifications[i]);
	if (part->is_outdated)
		part->changed |= namespace_causes_refresh(&part->causes);
	part->is_outdated = false;
	return false;
}

/* A change has all checks run again, since the one of conntrack depends on the firewalls'. */
void cause_part_poll(struct cause_part *part)
{
	if (namespace_causes_poll(&part->causes))
		part->changed = part->is_outdated = true;
}

void cause_part_tick(struct cause_part *part)
{
	cause_part_resync(part);
}

bool cause_part_is_settled(const struct cause_part *part)
{
	return !part->is_outdated;
}

void cause_part_follow_rules(struct cause_part *part, enum ip_family family,
                             struct rule_findings findings)
{
	struct rule_findings *last = &part->causes.rules[family];

	if (last->error != findings.error || last->are_bypassed != findings.are_bypassed)
		cause_part_resync(part);
	*last = findings;
}

void cause_part_follow_ruleset(struct cause_part *part, const struct ruleset_findings *findings)
{
	part->causes.ruleset = *findings;
	cause_part_resync(part);
}
