#include "fwd/mirror/rule/rule_part.h"

#include <errno.h>
#include <linux/rtnetlink.h>
#include <sys/utsname.h>

#include "fwd/mirror/rule/rule_publish.h"

int rule_part_open(struct rule_part *part, const struct netns *netns,
                   const struct interface_table *interfaces, struct route_part *routes,
                   bool is_bypassed, int epoll_fd)
{
	static const int groups[IP_FAMILIES][2] = {{RTNLGRP_IPV4_RULE}, {RTNLGRP_IPV6_RULE}};
	struct utsname system;
	int result = uname(&system) == 0 ? 0 : -errno;

	if (result != 0)
		return result;
	part->is_bypassed = is_bypassed;
	part->routes = routes;
	part->reader.netns = netns;
	part->reader.interfaces = interfaces;
	part->reader.dialect = rule_dialect_of(system.release);
	rule_part_resync(part);
	for (int family = 0; result == 0 && family < IP_FAMILIES; family++)
		result = netlink_listen(&part->notifications[family], netns, NETLINK_ROUTE,
		                        groups[family], epoll_fd);
	return result ?: netlink_open(&part->reader.netlink, netns, NETLINK_ROUTE);
}

void rule_part_close(struct rule_part *part)
{
	netlink_close(&part->reader.netlink);
	for (int family = 0; family < IP_FAMILIES; family++) {
		netlink_close(&part->notifications[family]);
		free(part->families[family].list.rules.items);
	}
}

void rule_part_resync(struct rule_part *part)
{
	for (int family = 0; family < IP_FAMILIES; family++)
		part->families[family].needs_reading = true;
}

/*
 * Linux resumes a dump of rules by counting, and does not say if they have changed in between. Its
 * notification does, once that change is over: an empty one of our own queues for the same lock.
 */
static bool has_raced(struct rule_part *part, enum ip_family family)
{
	link_change(&part->reader.netlink, LOOPBACK_IFINDEX, (struct link_change){0});
	return netlink_discard(&part->notifications[family]);
}

static int read_rules(struct rule_part *part, enum ip_family family)
{
	struct rule_family *rules = &part->families[family];
	int result = rule_list_read(&rules->list, &part->reader, family);
	const bool is_custom = !rule_list_is_stock(&rules->list);

	rules->needs_reading = false;
	if (result != 0 && !(result == -E2BIG && part->is_bypassed))
		return result;
	rules->is_custom = is_custom;
	rules->count_in_linux = rules->list.rules.count;
	if (part->is_bypassed && is_custom)
		return rule_list_set_stock(&rules->list, family);
	rules->needs_reading = rules->may_have_gaps =
		rules->list.came_in_parts && has_raced(part, family);
	return 0;
}

static int publish(struct rule_part *part, enum ip_family family)
{
	struct rule_family *rules = &part->families[family];

	rules->needs_publishing = false;
	return rules->may_have_gaps ? rules_publish_punt(part->routes->selection.fib, family)
	                            : rules_publish(rules, part->routes, family);
}

bool rule_part_step(struct rule_part *part)
{
	bool is_busy = false;

	for (int family = 0; family < IP_FAMILIES; family++) {
		struct rule_family *rules = &part->families[family];

		rules->needs_reading |= netlink_discard(&part->notifications[family]);
		if (rules->needs_reading)
			rules->error = -(read_rules(part, family) ?: publish(part, family));
		else if (rules->needs_publishing && rules->error == 0)
			rules->error = -publish(part, family);
		is_busy |= rules->needs_reading;
	}
	return is_busy;
}

void rule_part_tick(struct rule_part *part)
{
	for (int family = 0; family < IP_FAMILIES; family++) {
		struct rule_family *rules = &part->families[family];

		/* Too many rules stay too many until a notification says otherwise. */
		rules->needs_reading |= rules->error != 0 && rules->error != E2BIG;
	}
}

bool rule_part_is_settled(const struct rule_part *part)
{
	return !part->families[IPV4].needs_reading && !part->families[IPV6].needs_reading;
}

void rule_part_follow_links(struct rule_part *part, struct link_changes changes)
{
	for (int family = 0; family < IP_FAMILIES; family++) {
		struct rule_family *rules = &part->families[family];

		rules->needs_reading |= changes.any && rules->list.names_interfaces;
		rules->needs_publishing |= changes.vrfs;
	}
}

void rule_part_follow_tables(struct rule_part *part)
{
	for (int family = 0; family < IP_FAMILIES; family++) {
		struct rule_family *rules = &part->families[family];

		if (rules->error == 0 && !rules->may_have_gaps &&
		    ((rules->awaits_marking && part->routes->has_marked) ||
		     rules->skips_default != rules_may_skip_default(part->routes, family)))
			rules->error = -publish(part, family);
	}
	part->routes->has_marked = false;
}
