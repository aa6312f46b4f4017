/* Puts a family's ip rules in force. These return 0 or -ENOMEM. */
#pragma once

#include "fwd/mirror/rule/rule_part.h"

/* Has the tables kept that the rules reach, and gives workers the rules that can do anything. */
int rules_publish(struct rule_family *rules, struct route_part *routes, enum ip_family family);

/* Gives workers one rule that punts everything. */
int rules_publish_punt(struct fib *fib, enum ip_family family);

/* Whether the table `default` is known to be empty, so that the stock rule for it costs nothing. */
bool rules_may_skip_default(const struct route_part *routes, enum ip_family family);
