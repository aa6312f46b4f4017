/* Decodes the RTM_NEWRULE messages of a dump. */
#pragma once

#include "fwd/linux/link.h"
#include "fwd/policy/ip_rule.h"

struct rule_message {
	struct ip_rule rule; /* without its interfaces, which Linux gives only by name */
	char iif[LINK_NAME_BYTES], oif[LINK_NAME_BYTES]; /* empty unless the rule is bound to one */
};

/*
 * `is_old_kernel` is for one before 5.18. Returns false for a message that is no rule of this
 * family. What is not understood makes the action IP_RULE_UNKNOWN.
 */
bool rule_message_read(const struct nlmsghdr *message, enum ip_family family, bool is_old_kernel,
                       struct rule_message *decoded);

/* For a rule of which it is not even known what it matches: every packet that meets it is punted.
 */
static inline void rule_give_up(struct ip_rule *rule)
{
	*rule = (struct ip_rule){.priority = rule->priority, .action = IP_RULE_UNKNOWN};
}
