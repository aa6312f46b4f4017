#include "fwd/mirror/route/nexthop_object.h"

#include <linux/nexthop.h>
#include <linux/rtnetlink.h>
#include <sys/socket.h>

struct nexthop_object {
	bool blackhole;
	struct nexthop nexthop;
	struct nexthop_list *members; /* takes a group's ids and weights */
};

static void read_members(const struct nlattr *group, struct nexthop_list *members)
{
	const struct nexthop_grp *entries = mnl_attr_get_payload(group);

	for (size_t i = 0; i < mnl_attr_get_payload_len(group) / sizeof(*entries); i++) {
		/* Since Linux 6.12, the byte after the weight is its upper half. */
		const uint8_t *weight = &entries[i].weight;

		nexthop_list_add(members,
		                 &(struct nexthop){.nexthop_id = entries[i].id,
		                                   .weight = 1 + (weight[0] | weight[1] << 8)});
	}
}

static void read_object(const struct nlmsghdr *message, void *context)
{
	const struct nhmsg *header = netlink_header(message, sizeof(*header));
	const struct nlattr *attributes[NHA_ENCAP + 1];
	struct nexthop_object *object = context;
	enum ip_family family;
	const void *gateway;

	if (header == NULL)
		return;
	netlink_attributes(message, sizeof(*header), attributes, MNL_ARRAY_SIZE(attributes));
	if (attributes[NHA_GROUP] != NULL && object->members != NULL)
		read_members(attributes[NHA_GROUP], object->members);
	family = header->nh_family == AF_INET ? IPV4 : IPV6;
	gateway = netlink_payload(attributes[NHA_GATEWAY], ip_bits(family) / 8);
	object->blackhole = attributes[NHA_BLACKHOLE] != NULL;
	object->nexthop.ifindex = netlink_u32(attributes[NHA_OIF], 0);
	object->nexthop.opaque |= attributes[NHA_ENCAP] != NULL;
	object->nexthop.has_gateway = gateway != NULL;
	if (gateway != NULL)
		object->nexthop.gateway = ip_address_of(family, gateway);
}

static int ask(struct netlink *netlink, struct nexthop_object *object)
{
	netlink_begin(netlink, RTM_GETNEXTHOP, 0, sizeof(struct nhmsg));
	mnl_attr_put_u32(netlink_message(netlink), NHA_ID, object->nexthop.nexthop_id);
	return netlink_call(netlink, read_object, object);
}

int nexthop_object_query(struct netlink *netlink, uint32_t id, struct nexthop_list *list)
{
	struct nexthop_object object = {.nexthop = {.nexthop_id = id, .weight = 1},
	                                .members = list};
	int result;

	list->count = 0;
	result = ask(netlink, &object);
	if (result != 0 || object.blackhole)
		return result;
	if (list->count == 0) {
		nexthop_list_add(list, &object.nexthop);
		return 0;
	}
	for (unsigned i = 0; i < list->count; i++) {
		struct nexthop_object member = {.nexthop = list->nexthops[i]};

		/* If it has just gone, a notification is on its way. */
		member.nexthop.opaque |= ask(netlink, &member) != 0;
		list->nexthops[i] = member.nexthop;
		/* Linux allows a blackhole only as a group's sole member. */
		if (member.blackhole)
			list->count = 0;
	}
	return 0;
}

uint32_t nexthop_object_id(const struct nlmsghdr *message)
{
	const struct nlattr *attributes[NHA_ID + 1];

	netlink_attributes(message, sizeof(struct nhmsg), attributes, MNL_ARRAY_SIZE(attributes));
	return netlink_u32(attributes[NHA_ID], 0);
}
