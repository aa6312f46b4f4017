#include <linux/rtnetlink.h>

#include "fwd/linux/mirror/mirror_parts.h"

enum {
	NUD_HAS_MAC = NUD_PERMANENT | NUD_NOARP | NUD_REACHABLE | NUD_STALE | NUD_DELAY | NUD_PROBE
};

/* Fills in all of `neighbor` that the message tells. False if it is not about one of a twin's. */
static bool decode(const struct mirror *mirror, const struct nlmsghdr *message,
                   struct neighbor *neighbor)
{
	const struct ndmsg *header = netlink_header(message, sizeof(*header));
	const struct nlattr *attributes[NDA_LLADDR + 1];
	const uint8_t *address, *mac;
	enum ip_family family;

	if (header == NULL || (header->ndm_family != AF_INET && header->ndm_family != AF_INET6) ||
	    header->ndm_flags & NTF_PROXY)
		return false;
	*neighbor = (struct neighbor){0};
	while (neighbor->port < mirror->port_count &&
	       mirror->ifindexes[neighbor->port] != header->ndm_ifindex)
		neighbor->port++;
	family = header->ndm_family == AF_INET ? IPV4 : IPV6;
	netlink_attributes(message, sizeof(*header), attributes, MNL_ARRAY_SIZE(attributes));
	address = netlink_payload(attributes[NDA_DST], ip_bits(family) / 8);
	mac = netlink_payload(attributes[NDA_LLADDR], MAC_BYTES);
	if (neighbor->port == mirror->port_count || address == NULL ||
	    header->ndm_type == RTN_MULTICAST || header->ndm_type == RTN_BROADCAST)
		return false;
	neighbor->address = ip_address_of(family, address);
	neighbor->resolved = message->nlmsg_type == RTM_NEWNEIGH &&
	                     header->ndm_state & NUD_HAS_MAC && mac != NULL;
	neighbor->stale = neighbor->resolved && header->ndm_state == NUD_STALE &&
	                  !(header->ndm_flags & NTF_EXT_LEARNED);
	if (neighbor->resolved)
		memcpy(neighbor->mac, mac, MAC_BYTES);
	return true;
}

static void apply(struct mirror *mirror, const struct neighbor *news)
{
	struct neighbor_table *table = &mirror->selection.neighbors;
	struct ip_prefix host = ip_host_prefix(&news->address);
	struct neighbor *neighbor = news->resolved
	                                    ? neighbor_intern(table, &news->address, news->port)
	                                    : neighbor_find(table, &news->address, news->port);

	/* Without memory it stays unresolved here, and its traffic is punted. */
	if (neighbor == NULL)
		return;
	neighbor->resolved = news->resolved;
	neighbor->stale = news->stale;
	neighbor->generation = mirror->neighbor_generation;
	memcpy(neighbor->mac, news->mac, MAC_BYTES);
	neighbor_changed(table, neighbor);
	select_prefix(&mirror->selection, &host);
}

void mirror_neighbor_news(struct mirror *mirror, const struct nlmsghdr *message)
{
	struct neighbor news;

	if (decode(mirror, message, &news))
		apply(mirror, &news);
}

static void take_dumped(const struct nlmsghdr *message, void *mirror)
{
	mirror_neighbor_news(mirror, message);
}

struct answer {
	const struct mirror *mirror;
	struct neighbor neighbor;
};

static void take_answer(const struct nlmsghdr *message, void *context)
{
	struct answer *answer = context;

	decode(answer->mirror, message, &answer->neighbor);
}

static struct netlink *begin_about(struct mirror *mirror, const struct neighbor *neighbor,
                                   uint16_t type, uint8_t flags)
{
	struct netlink *netlink = &mirror->sockets[ASK_OF_LINKS];
	struct ndmsg *request = netlink_begin(netlink, type, 0, sizeof(*request));

	request->ndm_family = ip_socket_family(neighbor->address.family);
	request->ndm_ifindex = mirror->ifindexes[neighbor->port];
	request->ndm_flags = flags;
	mnl_attr_put(netlink_message(netlink), NDA_DST, ip_bits(neighbor->address.family) / 8,
	             neighbor->address.bytes);
	return netlink;
}

/* The neighbour as Linux has it at this moment. */
static struct neighbor ask_about(struct mirror *mirror, const struct neighbor *neighbor)
{
	struct answer answer = {.mirror = mirror};

	netlink_call(begin_about(mirror, neighbor, RTM_GETNEIGH, 0), take_answer, &answer);
	answer.neighbor.address = neighbor->address;
	answer.neighbor.port = neighbor->port;
	return answer.neighbor;
}

void mirror_neighbors_resync(struct mirror *mirror)
{
	struct netlink *netlink = &mirror->sockets[ASK_OF_LINKS];
	const struct neighbor_table *table = &mirror->selection.neighbors;

	mirror->neighbor_generation++;
	mirror->neighbors_lost = false;
	netlink_begin(netlink, RTM_GETNEIGH, NLM_F_DUMP, sizeof(struct ndmsg));
	netlink_call(netlink, take_dumped, mirror);
	/* A dump that races a change can skip an entry, so ask about each that seems to have gone.
	 */
	for (size_t at = 0; at < table->count;) {
		const struct neighbor *neighbor = table->sorted[at++];
		struct neighbor news;

		if (!neighbor->resolved || neighbor->generation == mirror->neighbor_generation)
			continue;
		news = ask_about(mirror, neighbor);
		apply(mirror, &news);
		at = neighbor_position(table, &news.address);
	}
}

static bool was_used(const struct mirror *mirror, const struct neighbor *neighbor)
{
	bool used = false;

	for (const struct next_hop *way = neighbor->next_hops; way != NULL; way = way->next)
		used |= mirror->client.hop_was_used(mirror->client.context, way->hop);
	return used;
}

/*
 * Linux sees none of the fast path's packets, so it would let a busy neighbour go stale and never
 * notice a new MAC or its death. NTF_USE counts as a packet sent. It also destroys a permanent
 * entry, and the news that one has become so may still be unread: hence the question first.
 */
void mirror_neighbors_confirm(struct mirror *mirror)
{
	const struct neighbor_table *table = &mirror->selection.neighbors;

	for (size_t at = 0; at < table->count; at++) {
		const struct neighbor *neighbor = table->sorted[at];

		if (was_used(mirror, neighbor) && neighbor->stale &&
		    ask_about(mirror, neighbor).stale)
			netlink_call(begin_about(mirror, neighbor, RTM_NEWNEIGH, NTF_USE), NULL,
			             NULL);
	}
}
