#include "fwd/mirror/route/object_watch.h"

#include <linux/if.h>
#include <linux/rtnetlink.h>

#include "fwd/mirror/route/nexthop_object.h"

/* The ifindex of a link that the message shows gone or without a carrier, else 0. */
static int link_without_carrier(const struct nlmsghdr *message)
{
	const struct ifinfomsg *link = netlink_header(message, sizeof(*link));

	if (link == NULL || link->ifi_family != AF_UNSPEC)
		return 0;
	if (message->nlmsg_type == RTM_DELLINK ||
	    (message->nlmsg_type == RTM_NEWLINK &&
	     !(link->ifi_flags & (IFF_RUNNING | IFF_LOWER_UP))))
		return link->ifi_index;
	return 0;
}

/*
 * Resyncs if a group may have been read from the wrong object. That takes a backlog in which a
 * link loses its carrier, and so its objects, and then an object with the group's id is announced.
 * A group that was read while both waited holds the new object, and its routes were the old one's.
 */
static void check_for_reuse(struct object_watch *watch, uint32_t id, bool by_first_reading)
{
	const struct rib_group *group;

	if (watch->carrier_lost_at <= watch->empty_at)
		return;
	LIST_FOREACH(group, &watch->groups->objects, of_objects) {
		uint64_t read_at = by_first_reading ? group->first_read_at : group->last_read_at;

		watch->groups->needs_resync |= group->spec.nexthop_id == id &&
		                               read_at > watch->empty_at &&
		                               read_at <= watch->carrier_lost_at;
	}
}

void object_watch_handle_at_once(const struct nlmsghdr *message, void *context)
{
	struct object_watch *watch = context;
	int ifindex = link_without_carrier(message);

	if (ifindex != 0) {
		watch->carrier_lost_at = watch->groups->clock;
		rib_groups_lose_objects_on(watch->groups, ifindex);
	}
	if (message->nlmsg_type == RTM_NEWNEXTHOP)
		check_for_reuse(watch, nexthop_object_id(message), false);
	if (message->nlmsg_type == RTM_NEWNEXTHOP || message->nlmsg_type == RTM_DELNEXTHOP)
		rib_groups_reread_object(watch->groups, nexthop_object_id(message));
}

void object_watch_handle_in_order(const struct nlmsghdr *message, void *context)
{
	struct object_watch *watch = context;

	if (link_without_carrier(message) != 0)
		watch->carrier_lost_at = watch->groups->clock;
	else if (message->nlmsg_type == RTM_NEWNEXTHOP)
		check_for_reuse(watch, nexthop_object_id(message), true);
	else if (message->nlmsg_type == RTM_DELNEXTHOP)
		rib_groups_forget_object(watch->groups, nexthop_object_id(message));
}
