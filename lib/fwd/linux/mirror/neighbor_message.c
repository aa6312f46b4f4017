#include "fwd/linux/mirror/neighbor_message.h"

#include <errno.h>
#include <linux/rtnetlink.h>
#include <string.h>
#include <sys/socket.h>

enum {
	NUD_HAS_MAC = NUD_PERMANENT | NUD_NOARP | NUD_REACHABLE | NUD_STALE | NUD_DELAY | NUD_PROBE
};

bool neighbor_read(const struct nlmsghdr *message, struct neighbor *neighbor)
{
	const struct ndmsg *header = netlink_header(message, sizeof(*header));
	const struct nlattr *attributes[NDA_LLADDR + 1];
	const uint8_t *address, *mac;
	enum ip_family family;

	if (header == NULL || (header->ndm_family != AF_INET && header->ndm_family != AF_INET6) ||
	    header->ndm_flags & NTF_PROXY)
		return false;
	family = header->ndm_family == AF_INET ? IPV4 : IPV6;
	netlink_attributes(message, sizeof(*header), attributes, MNL_ARRAY_SIZE(attributes));
	address = netlink_payload(attributes[NDA_DST], ip_bits(family) / 8);
	mac = netlink_payload(attributes[NDA_LLADDR], MAC_BYTES);
	if (address == NULL || header->ndm_type == RTN_MULTICAST ||
	    header->ndm_type == RTN_BROADCAST)
		return false;
	*neighbor = (struct neighbor){
		.address = ip_address_of(family, address),
		.ifindex = header->ndm_ifindex,
		.resolved = message->nlmsg_type == RTM_NEWNEIGH &&
	                    header->ndm_state & NUD_HAS_MAC && mac != NULL,
	};
	neighbor->stale = neighbor->resolved && header->ndm_state == NUD_STALE &&
	                  !(header->ndm_flags & NTF_EXT_LEARNED);
	if (neighbor->resolved)
		memcpy(neighbor->mac, mac, MAC_BYTES);
	return true;
}

static struct ndmsg *begin_about(struct netlink *netlink, const struct neighbor *neighbor,
                                 uint16_t type, uint16_t flags)
{
	struct ndmsg *request = netlink_begin(netlink, type, flags, sizeof(*request));

	request->ndm_family = ip_socket_family(neighbor->address.family);
	request->ndm_ifindex = neighbor->ifindex;
	mnl_attr_put(netlink_message(netlink), NDA_DST, ip_bits(neighbor->address.family) / 8,
	             neighbor->address.bytes);
	return request;
}

static void take_answer(const struct nlmsghdr *message, void *neighbor)
{
	neighbor_read(message, neighbor);
}

struct neighbor neighbor_query(struct netlink *netlink, const struct ip_address *address,
                               int ifindex)
{
	struct neighbor neighbor = {.address = *address, .ifindex = ifindex};

	begin_about(netlink, &neighbor, RTM_GETNEIGH, 0);
	netlink_call(netlink, take_answer, &neighbor);
	return neighbor;
}

static int send_use(struct netlink *netlink, const struct neighbor *neighbor, uint16_t flags)
{
	begin_about(netlink, neighbor, RTM_NEWNEIGH, flags)->ndm_flags = NTF_USE;
	return netlink_call(netlink, NULL, NULL);
}

/*
 * NTF_USE destroys a permanent entry, and the news that one has become so may still be unread:
 * hence NLM_F_EXCL, or the question first.
 */
void neighbor_use(struct netlink *netlink, const struct neighbor *neighbor)
{
	struct neighbor now;

	if (!neighbor->resolved &&
	    send_use(netlink, neighbor, NLM_F_CREATE | NLM_F_EXCL) != -EEXIST)
		return;
	now = neighbor_query(netlink, &neighbor->address, neighbor->ifindex);
	if (now.stale || !now.resolved)
		send_use(netlink, neighbor, 0);
}
