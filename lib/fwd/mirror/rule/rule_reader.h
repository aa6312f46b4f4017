/* Reads all of a family's ip rules, and finds the interfaces that they name. */
#pragma once

#include "fwd/base/array.h"
#include "fwd/mirror/link/interface_table.h"
#include "fwd/policy/ip_rule.h"

enum {
	IP_RULES_MAX = 16384, /* of one family */
};

/* Kernels differ in what `iif` and `tos` match. */
enum rule_dialect {
	RULES_BEFORE_5_18, /* a VRF's name stands for its members, whose own names match nothing */
	RULES_BEFORE_6_15, /* a member's name matches, and a VRF's only if the vendor has added that
	                    */
	RULES_OF_TODAY,    /* both match */
};

/* For a release as uname(2) gives it. */
enum rule_dialect rule_dialect_of(const char *release);

struct rule_reader {
	const struct netns *netns;
	struct netlink netlink; /* closed after too many rules, until the next reading */
	const struct interface_table *interfaces;
	enum rule_dialect dialect;
};

struct rule_list {
	ARRAY(struct ip_rule) rules;
	bool names_interfaces; /* so it changes in silence when one comes, goes or is renamed */
	bool came_in_parts;    /* so a change during the dump may have hidden a rule */
};

/*
 * Empties the list first. A kernel without rules gives the stock ones. Returns 0 or -errno, which
 * is -E2BIG for more than IP_RULES_MAX.
 */
int rule_list_read(struct rule_list *list, struct rule_reader *reader, enum ip_family family);

/* Makes it the rules with which Linux starts. Returns 0 or -ENOMEM. */
int rule_list_set_stock(struct rule_list *list, enum ip_family family);

/* Whether it has only those. IPv4's last one may be missing. */
bool rule_list_is_stock(const struct rule_list *list);

/* Whether it matches every packet. */
bool rule_is_unconditional(const struct ip_rule *rule);
