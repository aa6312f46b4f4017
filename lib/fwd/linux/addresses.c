#include "fwd/linux/addresses.h"

#include <linux/rtnetlink.h>

#include "fwd/base/array.h"

struct address_lists {
	ARRAY(struct ip_prefix) own, subnets;
	bool failed;
};

/* Where there are both, IFA_LOCAL is the router's end and IFA_ADDRESS the far one. */
bool address_read(const struct nlmsghdr *message, struct interface_address *address)
{
	const struct ifaddrmsg *header = netlink_header(message, sizeof(*header));
	const struct nlattr *attributes[IFA_LOCAL + 1];
	const void *own, *far;
	enum ip_family family;

	if (header == NULL || (header->ifa_family != AF_INET && header->ifa_family != AF_INET6))
		return false;
	family = header->ifa_family == AF_INET ? IPV4 : IPV6;
	netlink_attributes(message, sizeof(*header), attributes, MNL_ARRAY_SIZE(attributes));
	far = netlink_payload(attributes[IFA_ADDRESS], ip_bits(family) / 8);
	own = netlink_payload(attributes[IFA_LOCAL], ip_bits(family) / 8) ?: far;
	if (far == NULL || header->ifa_prefixlen > ip_bits(family))
		return false;
	address->ifindex = (int)header->ifa_index;
	address->own = ip_address_of(family, own);
	address->subnet.address = ip_address_of(family, far);
	address->subnet = ip_prefix_of(&address->subnet.address, header->ifa_prefixlen);
	return true;
}

static void collect(const struct nlmsghdr *message, void *context)
{
	struct address_lists *found = context;
	struct interface_address address;

	if (address_read(message, &address))
		found->failed |= !array_push(&found->own, ip_host_prefix(&address.own)) ||
		                 !array_push(&found->subnets, address.subnet);
}

static bool publish(struct fib *fib, struct prefix_set *_Atomic *place, struct prefix_set *set)
{
	struct prefix_set *old = set != NULL ? atomic_exchange(place, set) : NULL;

	if (old != NULL)
		reclaim_defer(&fib->reclaim, NULL, NULL, old);
	return set != NULL;
}

bool addresses_refresh(struct netlink *netlink, struct fib *fib, size_t *count)
{
	struct address_lists found = {0};
	bool done;

	netlink_begin(netlink, RTM_GETADDR, NLM_F_DUMP, sizeof(struct ifaddrmsg));
	done = netlink_dump(netlink, collect, &found) == 0 && !found.failed &&
	       publish(fib, &fib->own_addresses,
	               prefix_set_make(found.own.items, found.own.count)) &&
	       publish(fib, &fib->subnets,
	               prefix_set_make(found.subnets.items, found.subnets.count));
	*count = found.own.count;
	free(found.own.items);
	free(found.subnets.items);
	return done;
}
