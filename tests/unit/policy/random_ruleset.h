/* Gives the rig a random ruleset whose rules often match the packets that it is shown. */
#pragma once

#include <rte_mbuf.h>

#include "support/random.h"

/*
 * Puts it in force. `packets` are sound and untagged, and there is at least one. The first forward
 * chain begins with `acl_rules` rules that a classifier can take.
 */
void random_ruleset(struct random *random, struct rte_mbuf *const *packets, unsigned count,
                    unsigned acl_rules);
