#include "reload/missing.h"

#include <errno.h>
#include <linux/rtnetlink.h>
#include <stdlib.h>
#include <string.h>

#include "fwd/linux/netlink.h"
#include "provision/route.h"

enum {
	/* A dump can skip routes while others are deleted, so one that is missed is sought again.
	 */
	DUMPS_MAX = 3
};

struct search {
	const struct provision *provision;
	struct netlink netlink;
	size_t missing;
	bool is_missing[]; /* for each route */
};

static void take_route(const struct nlmsghdr *message, void *context)
{
	const struct rtmsg *header = netlink_header(message, sizeof(*header));
	const struct nlattr *attributes[RTA_TABLE + 1];
	struct search *search = context;
	struct ip_prefix prefix = {0};
	const struct route *route;
	const void *destination;

	if (header == NULL || (header->rtm_family != AF_INET && header->rtm_family != AF_INET6) ||
	    header->rtm_tos != 0 || header->rtm_src_len != 0 || (header->rtm_flags & RTM_F_CLONED))
		return;
	netlink_attributes(message, sizeof(*header), attributes, MNL_ARRAY_SIZE(attributes));
	prefix.address.family = header->rtm_family == AF_INET ? IPV4 : IPV6;
	prefix.length = header->rtm_dst_len;
	destination = netlink_payload(attributes[RTA_DST], ip_bits(prefix.address.family) / 8);
	if (destination != NULL)
		prefix.address = ip_address_of(prefix.address.family, destination);
	for (size_t cursor = 0;
	     (route = route_find(search->provision, &prefix, &cursor)) != NULL;) {
		bool *is_missing = &search->is_missing[route - search->provision->routes];

		if (*is_missing && route->metric == netlink_u32(attributes[RTA_PRIORITY], 0) &&
		    route->spec->table == netlink_u32(attributes[RTA_TABLE], header->rtm_table)) {
			*is_missing = false;
			search->missing--;
		}
	}
}

static int search_linux(struct search *search, const struct netns *netns)
{
	int result = netlink_open(&search->netlink, netns, NETLINK_ROUTE);

	for (size_t i = 0; i < search->provision->route_count; i++) {
		search->is_missing[i] = search->provision->routes[i].stage != STAGE_NEVER;
		search->missing += search->is_missing[i];
	}
	for (int dump = 0; result == 0 && search->missing > 0 && dump < DUMPS_MAX; dump++) {
		netlink_begin(&search->netlink, RTM_GETROUTE, NLM_F_DUMP, sizeof(struct rtmsg));
		result = netlink_call(&search->netlink, take_route, search);
	}
	netlink_close(&search->netlink);
	return result;
}

static int name_first(const struct search *search, struct error *error)
{
	const struct route *route = search->provision->routes;

	while (!search->is_missing[route - search->provision->routes])
		route++;
	return error_set(
		error, ENOENT,
		"%s:%u: Linux will not take back the route to %s (%zu missing in all)\n"
		"  bring its interface up, and check that its gateway is on a subnet there",
		route->spec->path, route->line, ip_prefix_text(&route->prefix).text,
		search->missing);
}

int missing_routes_check(const struct provision *provision, const struct netns *netns,
                         struct error *error)
{
	struct search *search = calloc(1, sizeof(*search) + provision->route_count * sizeof(bool));
	int result;

	if (search == NULL)
		return error_set(error, ENOMEM, "out of memory to check Linux's routes");
	search->provision = provision;
	result = search_linux(search, netns);
	if (result != 0)
		error_format(error, "cannot list Linux's routes: %s", strerror(-result));
	else if (search->missing > 0)
		result = name_first(search, error);
	free(search);
	return result;
}
