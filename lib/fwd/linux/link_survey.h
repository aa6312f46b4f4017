/* Reads many interfaces, with the sysctls under conf/all counted in. */
#pragma once

#include "fwd/base/array.h"
#include "fwd/linux/link.h"

/* It starts zeroed. */
struct link_survey {
	ARRAY(struct link) links;
};

/* These return 0 or -errno. -EAGAIN means that a dump raced a change, and may have gaps. */

/* Adds one link, also if it has gone. */
int link_survey_add(struct link_survey *survey, struct netlink *netlink, int ifindex);

/*
 * Adds all links of a kind. Its cost may depend on other interfaces: a kernel that has not loaded
 * the kind's module answers with every link that it has.
 */
int link_survey_add_kind(struct link_survey *survey, struct netlink *netlink, enum link_kind kind);

/* Adds all links that are enslaved to `master`. */
int link_survey_add_members(struct link_survey *survey, struct netlink *netlink, int master);

/* Counts conf/all in. It comes last. */
int link_survey_finish(struct link_survey *survey, struct netlink *netlink,
                       const struct netns *netns);

/* Sets `link->numbered`. After a failure it is as it was. */
int link_read_numbered(struct netlink *netlink, struct link *link);
