#include "fwd/mirror/conntrack/own_addresses.h"

#include <errno.h>
#include <linux/rtnetlink.h>

enum {
	DUMP_TRIES = 8,
};

static size_t first_from(const struct own_addresses *addresses, const struct ip_address *address)
{
	size_t low = 0, high = addresses->sorted.count;

	while (low < high) {
		size_t middle = (low + high) / 2;

		if (memcmp(&addresses->sorted.items[middle].own, address, sizeof(*address)) < 0)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

static bool is_at(const struct own_addresses *addresses, size_t at,
                  const struct ip_address *address)
{
	return at < addresses->sorted.count &&
	       memcmp(&addresses->sorted.items[at].own, address, sizeof(*address)) == 0;
}

static bool is_same(const struct interface_address *a, const struct interface_address *b)
{
	return a->ifindex == b->ifindex && memcmp(&a->subnet, &b->subnet, sizeof(a->subnet)) == 0;
}

void own_addresses_follow(const struct nlmsghdr *message, void *context)
{
	struct own_addresses *addresses = context;
	struct interface_address address, *place;
	size_t at;

	if (!address_read(message, &address))
		return;
	if (!array_reserve(&addresses->sorted)) {
		addresses->is_outdated = true;
		return;
	}
	at = first_from(addresses, &address.own);
	while (is_at(addresses, at, &address.own) &&
	       !is_same(&addresses->sorted.items[at], &address))
		at++;
	place = &addresses->sorted.items[at];
	if (message->nlmsg_type == RTM_DELADDR && is_at(addresses, at, &address.own)) {
		memmove(place, place + 1, (--addresses->sorted.count - at) * sizeof(*place));
	} else if (message->nlmsg_type == RTM_NEWADDR && !is_at(addresses, at, &address.own)) {
		memmove(place + 1, place, (addresses->sorted.count++ - at) * sizeof(*place));
		*place = address;
	}
}

int own_addresses_update(struct own_addresses *addresses, struct netlink *notifications,
                         struct netlink *requests)
{
	int result = 1;

	while (result > 0)
		result = netlink_read(notifications, own_addresses_follow, addresses);
	addresses->is_outdated |= result != -EAGAIN;
	for (int try = 0; addresses->is_outdated && try < DUMP_TRIES; try++) {
		netlink_discard(notifications);
		addresses->sorted.count = 0;
		addresses->is_outdated = false;
		netlink_begin(requests, RTM_GETADDR, NLM_F_DUMP, sizeof(struct ifaddrmsg));
		result = netlink_dump(requests, own_addresses_follow, addresses);
		addresses->is_outdated |= result != 0;
	}
	return addresses->is_outdated ? result ?: -ENOMEM : 0;
}

int own_addresses_find(const struct own_addresses *addresses, const struct ip_address *address)
{
	int ifindex = 0;

	for (size_t at = first_from(addresses, address); is_at(addresses, at, address); at++) {
		if (ifindex != 0 && ifindex != addresses->sorted.items[at].ifindex)
			return -1;
		ifindex = addresses->sorted.items[at].ifindex;
	}
	return ifindex;
}
