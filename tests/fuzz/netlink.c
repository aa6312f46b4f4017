/* Any notification is survived, and a resync then takes the tables back to what Linux has. */
#include <linux/fib_rules.h>
#include <linux/rtnetlink.h>
#include <sanitizer/lsan_interface.h>
#include <sched.h>
#include <unistd.h>

#include "fwd/mirror/mirror_parts.h"
#include "fwd/mirror/neighbor/neighbor_message.h"
#include "fwd/mirror/route/nexthop_object.h"
#include "fwd/mirror/route/route_message.h"
#include "fwd/mirror/rule/rule_message.h"
#include "fwd/mirror/rule/rule_publish.h"
#include "input.h"

enum {
	MESSAGE_BYTES = 8192,
	ATTRIBUTES_MAX = 16,
};

static struct netns netns;
static struct mirror *mirror;
static struct mirror_stats at_rest;
/* Stand-ins for the kernel's ends of the sockets for notifications. */
static int to_routes, to_objects, to_links, to_neighbors;

static bool follow(void *context __rte_unused, unsigned port __rte_unused,
                   const struct interface_view *view __rte_unused)
{
	return true;
}

static bool is_twin(void *context __rte_unused, unsigned port __rte_unused,
                    const struct link *link __rte_unused)
{
	return true;
}

static void ignore(void *context __rte_unused)
{
}

/* Returns a descriptor whose datagrams the mirror takes for the kernel's. */
static int stand_in_for(const struct subscription *subscription)
{
	int ends[2];

	REQUIRE(socketpair(AF_UNIX, SOCK_DGRAM, 0, ends) == 0);
	REQUIRE(dup2(ends[0], netlink_fd(&subscription->netlink)) >= 0);
	return ends[1];
}

static void settle(void)
{
	while (mirror_work(mirror) == MIRROR_BUSY)
		continue;
	reclaim_wait(&mirror->fib->reclaim);
}

int LLVMFuzzerInitialize(int *argc __rte_unused, char ***argv __rte_unused)
{
	struct link_settings settings = {.ifindexes = {LOOPBACK_IFINDEX}, .port_count = 1};
	struct error error;

	REQUIRE(unshare(CLONE_NEWNET) == 0 && netns_open(&netns, NULL, &error) == 0);
	mirror = mirror_create(&netns, fib_create(1), &settings,
	                       (struct link_client){follow, is_twin, ignore, NULL, NULL}, &error);
	REQUIRE(mirror != NULL);
	__lsan_register_root_region(mirror->fib, sizeof(struct fib));
	link_change(&mirror->links.requests, LOOPBACK_IFINDEX,
	            (struct link_change){.bring_up = true});
	to_routes = stand_in_for(&mirror->routes.notifications);
	to_objects = stand_in_for(&mirror->routes.object_notifications);
	to_links = stand_in_for(&mirror->links.notifications);
	to_neighbors = stand_in_for(&mirror->neighbors.notifications);
	mirror_load(mirror);
	at_rest = mirror_stats(mirror);
	return 0;
}

static void take_message(struct input *input, struct nlmsghdr *message)
{
	static const struct {
		uint16_t type, header;
	} kinds[] = {
		{RTM_NEWROUTE, sizeof(struct rtmsg)},
		{RTM_DELROUTE, sizeof(struct rtmsg)},
		{RTM_NEWNEIGH, sizeof(struct ndmsg)},
		{RTM_DELNEIGH, sizeof(struct ndmsg)},
		{RTM_NEWLINK, sizeof(struct ifinfomsg)},
		{RTM_DELADDR, sizeof(struct ifaddrmsg)},
		{RTM_NEWNEXTHOP, 8},
		{RTM_DELNEXTHOP, 8},
		{NLMSG_ERROR, sizeof(struct nlmsgerr)},
		{RTM_NEWROUTE, 0},
		{RTM_DELLINK, sizeof(struct ifinfomsg)},
		{RTM_NEWNETCONF, 4},
		{RTM_NEWRULE, sizeof(struct fib_rule_hdr)},
	};
	__typeof__(*kinds) kind = take_among(input, kinds);

	message->nlmsg_type = kind.type;
	message->nlmsg_flags = take8(input) << 8;
	take_bytes(input, mnl_nlmsg_put_extra_header(message, kind.header), kind.header);
	for (unsigned count = take8(input) % ATTRIBUTES_MAX; count > 0; count--) {
		uint8_t payload[UINT8_MAX], type = take8(input), size = take8(input);

		take_bytes(input, payload, size);
		mnl_attr_put(message, type, size, payload);
	}
}

/* Puts it in force among the others, as if a dump had shown it, and routes a packet. */
static void add_rule(const struct nlmsghdr *message, enum ip_family family)
{
	struct rule_family *rules = &mirror->rules.families[family];
	struct route_key key = {.family = family, .fields[ROUTE_DESTINATION] = 0x20010db8};
	struct rule_message decoded;
	struct ip_rule *list;
	size_t at = rules->list.rules.count;

	if (!rule_message_read(message, family, false, &decoded))
		return;
	REQUIRE(array_push(&rules->list.rules, decoded.rule));
	for (list = rules->list.rules.items;
	     at > 0 && list[at - 1].priority > decoded.rule.priority; at--)
		list[at] = list[at - 1];
	list[at] = decoded.rule;
	REQUIRE(rules_publish(rules, &mirror->routes, family) == 0);
	route_look_up(mirror->fib, fib_rules(mirror->fib, family), &key, NULL);
}

/*
 * From a copy of just its size, so that a read past its end is seen.
 * Returns false if it is slow.
 */
static bool decode(const struct nlmsghdr *original)
{
	struct nlmsghdr *message = malloc(original->nlmsg_len);
	struct route_message decoder;
	struct neighbor_entry neighbor;
	struct rib_route route;
	struct link link;
	bool is_route;

	REQUIRE(message != NULL);
	memcpy(message, original, original->nlmsg_len);
	link_read(message, &link);
	neighbor_read(message, &neighbor);
	nexthop_object_id(message);
	for (int family = 0; message->nlmsg_type == RTM_NEWRULE && family < IP_FAMILIES; family++)
		add_rule(message, family);
	is_route = route_message_open(&decoder, message);
	while (is_route && route_message_next(&decoder, &route))
		continue;
	free(message);
	/* Such a prefix fills millions of slots. */
	return !is_route || decoder.prefix.length == 0 || decoder.prefix.length >= 10;
}

static void notify_all(const struct nlmsghdr *message)
{
	const int sockets[] = {to_routes, to_objects, to_links, to_neighbors};

	for (size_t i = 0; i < RTE_DIM(sockets); i++)
		REQUIRE(send(sockets[i], message, message->nlmsg_len, 0) > 0);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
	struct input input = {bytes, size};
	struct mirror_stats after;

	while (input.left > 0) {
		_Alignas(8) char buffer[MESSAGE_BYTES] = {0};
		struct nlmsghdr *message = mnl_nlmsg_put_header(buffer);

		take_message(&input, message);
		if (decode(message))
			notify_all(message);
		settle();
	}
	rule_part_resync(&mirror->rules);
	route_part_resync(&mirror->routes);
	neighbor_part_resync(&mirror->neighbors);
	settle();
	after = mirror_stats(mirror);
	REQUIRE(memcmp(after.routes, at_rest.routes, sizeof(after.routes)) == 0);
	REQUIRE(after.neighbors == at_rest.neighbors && after.next_hops == at_rest.next_hops);
	return 0;
}
