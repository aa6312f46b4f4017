#include "fwd/mirror/neighbor/neighbor_message.h"

#include <errno.h>
#include <linux/rtnetlink.h>
#include <string.h>
#include <sys/socket.h>

enum {
	NUD_HAS_MAC = NUD_PERMANENT | NUD_NOARP | NUD_REACHABLE | NUD_STALE | NUD_DELAY | NUD_PROBE
};

bool neighbor_read(const struct nlmsghdr *message, struct neighbor_entry *neighbor)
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
	*neighbor = (struct neighbor_entry){
		.address = ip_address_of(family, address),
		.ifindex = header->ndm_ifindex,
		.resolved = message->nlmsg_type == RTM_NEWNEIGH &&
	                    header->ndm_state & NUD_HAS_MAC && mac != NULL,
	};
	neighbor->stale = neighbor->resolved && header->ndm_state == NUD_STALE;
	if (neighbor->resolved)
		memcpy(neighbor->mac, mac, MAC_BYTES);
	return true;
}

static struct ndmsg *begin_about(struct netlink *netlink, const struct neighbor_entry *neighbor,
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

struct neighbor_entry neighbor_query(struct netlink *netlink, const struct ip_address *address,
                                     int ifindex)
{
	struct neighbor_entry neighbor = {.address = *address, .ifindex = ifindex};

	begin_about(netlink, &neighbor, RTM_GETNEIGH, 0);
	netlink_call(netlink, take_answer, &neighbor);
	return neighbor;
}

/* The parts of an entry that NTF_USE can overwrite. */
struct neighbor_flags {
	uint16_t state;
	uint8_t flags;
	uint32_t extended;
};

static void take_flags(const struct nlmsghdr *message, void *context)
{
	const struct ndmsg *header = netlink_header(message, sizeof(*header));
	const struct nlattr *attributes[NDA_FLAGS_EXT + 1];
	struct neighbor_flags *entry = context;

	if (header == NULL)
		return;
	netlink_attributes(message, sizeof(*header), attributes, MNL_ARRAY_SIZE(attributes));
	*entry = (struct neighbor_flags){header->ndm_state, header->ndm_flags,
	                                 netlink_u32(attributes[NDA_FLAGS_EXT], 0)};
}

/*
 * Linux takes NTF_USE as an administrator's change (__neigh_update() in net/core/neighbour.c): it
 * ends a permanent state, and clears `extern_learn`, `managed` and `extern_valid` unless the
 * request repeats them. The mirror's copy may be out of date, so this reads the entry first, and
 * repeats every flag. A missing entry is made with NLM_F_EXCL, in case another has just made it.
 */
void neighbor_use(struct netlink *netlink, const struct neighbor_entry *neighbor)
{
	struct neighbor_flags entry = {0};
	struct ndmsg *request;
	int result;

	begin_about(netlink, neighbor, RTM_GETNEIGH, 0);
	result = netlink_call(netlink, take_flags, &entry);
	if ((result != 0 && result != -ENOENT) || entry.state & NUD_HAS_MAC & ~NUD_STALE)
		return;
	request = begin_about(netlink, neighbor, RTM_NEWNEIGH,
	                      result == -ENOENT ? NLM_F_CREATE | NLM_F_EXCL : 0);
	request->ndm_flags = entry.flags | NTF_USE;
	if (entry.extended != 0)
		mnl_attr_put_u32(netlink_message(netlink), NDA_FLAGS_EXT, entry.extended);
	netlink_call(netlink, NULL, NULL);
}
