/*
 * The packets for which verify.h asks both sides. Under ip rules an answer depends on more than the
 * destination, so each rule and each VRF gets a packet that is made to match it.
 */
#pragma once

#include "fwd/mirror/answer.h"
#include "fwd/mirror/rule/rule_part.h"

struct viewpoint {
	uint32_t table; /* the one whose prefixes are its destinations */
	bool takes_all; /* of them; another viewpoint of the same table takes only the first few */
	size_t order;   /* among those of its table */
	struct ip_prefix to; /* the rule's */
	struct question question;
};

struct viewpoints {
	ARRAY(struct viewpoint) sorted; /* by family and table, and then in the rules' order */
};

/* Adds a family's, IPv4's first. Returns false without memory. */
bool viewpoints_add(struct viewpoints *viewpoints, const struct rule_part *rules,
                    enum ip_family family);

/* The one that takes all of a table's prefixes, or NULL. */
const struct viewpoint *viewpoint_of_table(const struct viewpoints *viewpoints, uint32_t table,
                                           enum ip_family family);
