/*
 * The mirror's part for ip rules. It gives workers their compiled list, and tells ../route which
 * tables that reaches. ../mirror.h describes the entry points that all parts have.
 *
 * A notification serves only as a hint to read all of its family's rules again. They take effect at
 * once, and workers punt what needs a table that is not loaded yet.
 */
#pragma once

#include "fwd/mirror/route/route_part.h"
#include "fwd/mirror/rule/rule_reader.h"

struct rule_family {
	struct rule_list list; /* as Linux has it; the stock rules if its own are bypassed */
	size_t count_in_linux;
	bool is_custom; /* Linux's are not the stock ones */
	int error;      /* with which they could not be read or put in force, or 0 */

	bool needs_reading, needs_publishing;
	bool may_have_gaps;  /* so everything is punted until the next reading */
	bool skips_default;  /* the published list takes the table `default` for empty */
	bool awaits_marking; /* it punts for a rule whose table cannot suppress yet */
};

struct rule_part {
	struct rule_family families[IP_FAMILIES];

	bool is_bypassed;
	struct route_part *routes;
	struct rule_reader reader;
	struct netlink notifications[IP_FAMILIES];
};

int rule_part_open(struct rule_part *part, const struct netns *netns,
                   const struct interface_table *interfaces, struct route_part *routes,
                   bool is_bypassed, int epoll_fd);
void rule_part_close(struct rule_part *part);
void rule_part_resync(struct rule_part *part);
bool rule_part_step(struct rule_part *part);
void rule_part_tick(struct rule_part *part);
bool rule_part_is_settled(const struct rule_part *part);

/* What the other parts report. The second is for after each step of the routes. */
void rule_part_follow_links(struct rule_part *part, struct link_changes changes);
void rule_part_follow_tables(struct rule_part *part);
