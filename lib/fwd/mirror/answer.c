#include "fwd/mirror/answer.h"

#include <errno.h>
#include <linux/rtnetlink.h>
#include <stdio.h>

#include <rte_ether.h>

#include "fwd/base/hash.h"
#include "fwd/mirror/neighbor/neighbor_message.h"
#include "fwd/mirror/route/nexthop_object.h"
#include "fwd/mirror/route/route_message.h"

/* Linux's route for an address. */
struct linux_match {
	enum route_kind kind;
	bool is_refused;
	struct rib_group_spec spec;
	struct nexthop_list list;
};

/* Members that send alike count as one. */
static void add_member(struct answer *answer, const struct adjacency *adjacency, uint32_t weight)
{
	unsigned at = 0;

	if (adjacency->max_frame == 0)
		return;
	while (at < answer->count && !adjacency_equal(&answer->members[at].adjacency, adjacency))
		at++;
	if (at == answer->count)
		answer->members[answer->count++] = (struct group_member){.adjacency = *adjacency};
	answer->members[at].weight += weight;
}

void answer_of_fwd(const struct fib *fib, const struct question *question, struct answer *answer)
{
	static const enum answer_kind kinds[] = {
		[ADJACENCY_SLOW] = ANSWER_UNKNOWN,        [ADJACENCY_NONE] = ANSWER_NO_ROUTE,
		[ADJACENCY_BLACKHOLE] = ANSWER_BLACKHOLE, [ADJACENCY_UNRESOLVED] = ANSWER_ROUTED,
		[ADJACENCY_NEIGHBOR] = ANSWER_ROUTED,     [ADJACENCY_GROUP] = ANSWER_ROUTED,
		[ADJACENCY_SLOW_EGRESS] = ANSWER_UNKNOWN, [ADJACENCY_VRF] = ANSWER_VRF,
	};
	uint16_t nexthop =
		route_look_up(fib, fib_rules(fib, question->key.family), &question->key, NULL);
	const struct adjacency *adjacency = nexthop_adjacency(&fib->nexthops, nexthop);
	const struct nexthop_group *group = group_of(adjacency);

	answer->kind =
		nexthop_is_own(nexthop) ? ANSWER_OWN : kinds[adjacency_sample(adjacency)->kind];
	answer->vrf = answer->kind == ANSWER_VRF ? adjacency->vrf : 0;
	answer->count = 0;
	add_member(answer, adjacency, 1);
	for (unsigned i = 0; adjacency->kind == ADJACENCY_GROUP && i < group->count; i++)
		add_member(answer, &group->members[i].adjacency, group->members[i].weight);
}

static void read_match(const struct nlmsghdr *message, void *context)
{
	struct linux_match *match = context;
	struct route_message decoder;
	struct rib_route route;

	if (!route_message_open(&decoder, message))
		return;
	while (route_message_next(&decoder, &route)) {
		match->kind = route.kind;
		for (unsigned i = 0; i < decoder.group.nexthop_count; i++)
			nexthop_list_add(&match->list, &decoder.group.nexthops[i]);
	}
	match->spec = (struct rib_group_spec){.nexthop_id = decoder.group.nexthop_id,
	                                      .metrics = decoder.group.metrics,
	                                      .family = decoder.group.family};
}

static int ask_for_match(struct netlink *netlink, const struct question *question,
                         struct linux_match *match)
{
	int result;

	route_query_begin(netlink, &question->key, RTM_F_FIB_MATCH);
	match->kind = ROUTE_OTHER;
	match->list.count = 0;
	result = netlink_call(netlink, read_match, match);
	match->is_refused = result == -EXDEV || result == -ENODEV ||
	                    (result == -EINVAL && question->may_refuse_source);
	if (match->is_refused)
		return 0;
	if (result == -EINVAL)
		match->kind = ROUTE_BLACKHOLE;
	else if (result == -ENETUNREACH || result == -EHOSTUNREACH || result == -EACCES)
		match->kind = ROUTE_REJECT;
	else
		return result;
	return 0;
}

static void follow_nexthop(struct netlink *netlink, const struct interface_view *interface,
                           const struct linux_match *match, const struct nexthop *nexthop,
                           const struct ip_address *address, struct answer *answer)
{
	const struct link *link = &interface->link;
	struct neighbor_entry neighbor = neighbor_query(
		netlink, nexthop->has_gateway ? &nexthop->gateway : address, nexthop->ifindex);
	struct adjacency adjacency = interface_adjacency(interface);

	if (!neighbor.resolved || !link->up || !link->carrier || nexthop->flagged_dead)
		return;
	adjacency.max_frame =
		RTE_ETHER_HDR_LEN + link_mtu(link, match->spec.family, match->spec.metrics.mtu);
	memcpy(adjacency.destination, neighbor.mac, MAC_BYTES);
	adjacency.kind = ADJACENCY_NEIGHBOR;
	adjacency.metrics = match->spec.metrics;
	add_member(answer, &adjacency, nexthop->weight);
}

static void follow_match(struct netlink *netlink, const struct interface_table *interfaces,
                         struct linux_match *match, const struct ip_address *address,
                         struct answer *answer)
{
	uint32_t id = match->spec.nexthop_id;

	answer->kind = id != 0 && nexthop_object_query(netlink, id, &match->list) != 0
	                       ? ANSWER_UNKNOWN
	                       : ANSWER_ROUTED;
	for (unsigned i = 0; answer->kind == ANSWER_ROUTED && i < match->list.count; i++) {
		const struct nexthop *nexthop = &match->list.nexthops[i];
		const struct interface_view *interface =
			interface_find(interfaces, nexthop->ifindex);

		if (interface == NULL || nexthop->opaque)
			answer->kind = ANSWER_UNKNOWN;
		else if (interface->kind == INTERFACE_VRF)
			*answer = (struct answer){.kind = ANSWER_VRF, .vrf = interface->iface.vrf};
		else
			follow_nexthop(netlink, interface, match, nexthop, address, answer);
	}
}

static bool depends_on_address(const struct linux_match *match)
{
	for (unsigned i = 0; i < match->list.count; i++) {
		if (!match->list.nexthops[i].has_gateway)
			return true;
	}
	return false;
}

static void copy_answer(struct answer *to, const struct answer *from)
{
	memcpy(to, from, offsetof(struct answer, members) + from->count * sizeof(*from->members));
}

int answer_of_linux(struct netlink *netlink, const struct interface_table *interfaces,
                    struct answer_memory *memory, const struct question *question,
                    struct answer *answer)
{
	static const enum answer_kind kinds[] = {
		[ROUTE_LOCAL] = ANSWER_OWN,           [ROUTE_BROADCAST] = ANSWER_OWN,
		[ROUTE_BLACKHOLE] = ANSWER_BLACKHOLE, [ROUTE_REJECT] = ANSWER_NO_ROUTE,
		[ROUTE_THROW] = ANSWER_NO_ROUTE,      [ROUTE_OTHER] = ANSWER_UNKNOWN,
	};
	const struct ip_address address = route_key_address(&question->key, ROUTE_DESTINATION);
	struct remembered *slot;
	struct linux_match match;
	uint64_t route;
	int result = ask_for_match(netlink, question, &match);

	answer->kind = match.is_refused ? ANSWER_REFUSED : kinds[match.kind];
	answer->vrf = 0;
	answer->count = 0;
	answer->may_mislead = false;
	if (result != 0 || match.kind != ROUTE_UNICAST)
		return result;
	answer->may_mislead = address.family == IPV6 && match.spec.nexthop_id != 0;
	route = hash_number(hash_number(HASH_START, match.spec.nexthop_id),
	                    match.spec.metrics.mtu << 8 | match.spec.family);
	route = hash_bytes(route, match.list.nexthops, match.list.count * sizeof(struct nexthop));
	slot = memory != NULL ? &memory->slots[route % RTE_DIM(memory->slots)] : NULL;
	if (slot != NULL && slot->route == route) {
		copy_answer(answer, &slot->answer);
		return 0;
	}
	follow_match(netlink, interfaces, &match, &address, answer);
	if (slot != NULL && !depends_on_address(&match)) {
		slot->route = route;
		copy_answer(&slot->answer, answer);
	}
	return 0;
}

static void read_nexthop(const struct nlmsghdr *message, void *context)
{
	const struct nlattr *attributes[RTA_GATEWAY + 1];
	struct nexthop *nexthop = context;
	const void *gateway;

	netlink_attributes(message, sizeof(struct rtmsg), attributes, MNL_ARRAY_SIZE(attributes));
	nexthop->ifindex = netlink_u32(attributes[RTA_OIF], 0);
	gateway = netlink_payload(attributes[RTA_GATEWAY], sizeof(nexthop->gateway.bytes));
	if (gateway != NULL)
		memcpy(nexthop->gateway.bytes, gateway, sizeof(nexthop->gateway.bytes));
}

bool answer_takes_nexthop_of_linux(struct netlink *netlink,
                                   const struct interface_table *interfaces,
                                   const struct question *question, const struct answer *answer)
{
	struct nexthop nexthop = {.gateway = route_key_address(&question->key, ROUTE_DESTINATION)};
	const struct interface_view *interface;
	struct neighbor_entry neighbor;

	route_query_begin(netlink, &question->key, 0);
	if (answer->kind != ANSWER_ROUTED || netlink_call(netlink, read_nexthop, &nexthop) != 0 ||
	    (interface = interface_find(interfaces, nexthop.ifindex)) == NULL)
		return false;
	neighbor = neighbor_query(netlink, &nexthop.gateway, nexthop.ifindex);
	for (unsigned i = 0; neighbor.resolved && i < answer->count; i++) {
		const struct adjacency *adjacency = &answer->members[i].adjacency;

		if (adjacency_iface_id(adjacency) == iface_id_of(&interface->iface) &&
		    memcmp(adjacency->destination, neighbor.mac, MAC_BYTES) == 0)
			return true;
	}
	return !neighbor.resolved;
}

bool answers_equal(const struct answer *a, const struct answer *b)
{
	unsigned shared = 0;

	for (unsigned i = 0; i < a->count; i++) {
		for (unsigned k = 0; k < b->count; k++)
			shared += adjacency_equal(&a->members[i].adjacency,
			                          &b->members[k].adjacency) &&
			          (a->count == 1 || a->members[i].weight == b->members[k].weight);
	}
	return a->kind == b->kind && a->vrf == b->vrf && a->count == b->count && shared == a->count;
}

void answer_describe(const struct answer *answer, char *text, size_t size)
{
	static const char *const kinds[] = {
		[ANSWER_UNKNOWN] = "a route that only Linux follows",
		[ANSWER_OWN] = "local",
		[ANSWER_NO_ROUTE] = "unreachable",
		[ANSWER_BLACKHOLE] = "blackhole",
		[ANSWER_VRF] = "a route to a VRF's device",
		[ANSWER_REFUSED] = "no answer",
		[ANSWER_ROUTED] = "unresolved",
	};
	size_t used = 0;

	snprintf(text, size, "%s", kinds[answer->kind]);
	for (unsigned i = 0; answer->kind == ANSWER_ROUTED && i < answer->count && used < size;
	     i++) {
		const struct adjacency *adjacency = &answer->members[i].adjacency;
		const uint8_t *mac = adjacency->destination;

		used += snprintf(text + used, size - used,
		                 "%s%02x:%02x:%02x:%02x:%02x:%02x port %u vlan %u mtu %u weight %u",
		                 i > 0 ? ", " : "", mac[0], mac[1], mac[2], mac[3], mac[4], mac[5],
		                 adjacency->port, adjacency->vlan,
		                 adjacency->max_frame - RTE_ETHER_HDR_LEN,
		                 answer->members[i].weight);
	}
}
