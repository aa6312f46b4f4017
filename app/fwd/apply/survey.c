#include "apply/survey.h"

#include <string.h>
#include <sys/socket.h>

#include "apply/difference.h"

enum {
	NUD_STATIC = NUD_PERMANENT | NUD_NOARP
};

struct entry_survey {
	const struct provision *old, *fresh;
	struct undo_log *owned;
	struct request_batch *batch;
	int result;
};

/* Fills in what addresses and neighbours have in common. Returns false for another family's. */
static bool read_key(struct request_batch *batch, int ifindex, const struct nlattr *attribute,
                     uint8_t socket_family, char device[IFNAMSIZ], struct ip_address *address)
{
	enum ip_family family = socket_family == AF_INET ? IPV4 : IPV6;
	const void *bytes = netlink_payload(attribute, ip_bits(family) / 8);

	if ((socket_family != AF_INET && socket_family != AF_INET6) || bytes == NULL ||
	    !batch_link_name(batch, ifindex, device))
		return false;
	*address = ip_address_of(family, bytes);
	return true;
}

static bool same_address(const struct provision_address *a, const struct provision_address *b)
{
	return memcmp(&a->prefix, &b->prefix, sizeof(a->prefix)) == 0 &&
	       strcmp(a->device, b->device) == 0;
}

static void compare_address(const struct nlmsghdr *message, void *context)
{
	struct entry_survey *survey = context;
	const struct ifaddrmsg *header = netlink_header(message, sizeof(*header));
	const struct nlattr *attributes[IFA_LOCAL + 1];
	struct provision_address dumped = {0};
	bool is_ours = false;

	netlink_attributes(message, sizeof(*header), attributes, MNL_ARRAY_SIZE(attributes));
	if (header == NULL || !read_key(survey->batch, header->ifa_index,
	                                attributes[IFA_LOCAL] ?: attributes[IFA_ADDRESS],
	                                header->ifa_family, dumped.device, &dumped.prefix.address))
		return;
	dumped.prefix.length = header->ifa_prefixlen;
	/* One with a lifetime is not as fwd added it: a DHCP client has taken it over. */
	for (size_t i = 0; !is_ours && i < survey->old->addresses.count; i++) {
		is_ours = survey->old->undo_log->addresses[i] == ENTRY_ADDED &&
		          (header->ifa_flags & IFA_F_PERMANENT) &&
		          same_address(&survey->old->addresses.items[i], &dumped);
		if (is_ours)
			survey->owned->addresses[i] = ENTRY_INTACT;
	}
	for (size_t i = 0; i < survey->fresh->addresses.count; i++) {
		if (same_address(&survey->fresh->addresses.items[i], &dumped))
			survey->fresh->undo_log->addresses[i] = is_ours ? ENTRY_KEPT : ENTRY_FOUND;
	}
}

static bool read_neighbor(struct request_batch *batch, const struct nlmsghdr *message,
                          struct provision_neighbor *neighbor)
{
	const struct ndmsg *header = netlink_header(message, sizeof(*header));
	const struct nlattr *attributes[NDA_LLADDR + 1];
	const uint8_t *mac;

	netlink_attributes(message, sizeof(*header), attributes, MNL_ARRAY_SIZE(attributes));
	mac = netlink_payload(attributes[NDA_LLADDR], MAC_BYTES);
	if (header == NULL || mac == NULL)
		return false;
	*neighbor =
		(struct provision_neighbor){.flags = header->ndm_flags, .state = header->ndm_state};
	memcpy(neighbor->mac, mac, MAC_BYTES);
	return read_key(batch, header->ndm_ifindex, attributes[NDA_DST], header->ndm_family,
	                neighbor->device, &neighbor->address);
}

/* Linux moves an entry that is not static from state to state by itself. */
static bool same_neighbor(const struct provision_neighbor *a, const struct provision_neighbor *b)
{
	return memcmp(a->mac, b->mac, MAC_BYTES) == 0 && a->flags == b->flags &&
	       (a->state & NUD_STATIC) == (b->state & NUD_STATIC);
}

static bool mark_own_neighbor(struct entry_survey *survey, const struct provision_neighbor *dumped)
{
	const struct provision *old = survey->old;

	for (const struct provision_neighbor *entry = provision_find_neighbor(old, dumped);
	     entry != NULL; entry = provision_earlier_neighbor(old, entry)) {
		size_t index = entry - old->neighbors.items;

		if (old->undo_log->neighbors[index] == ENTRY_ADDED &&
		    same_neighbor(entry, dumped)) {
			survey->owned->neighbors[index] = ENTRY_INTACT;
			return true;
		}
	}
	return false;
}

static void compare_neighbor(const struct nlmsghdr *message, void *context)
{
	struct entry_survey *survey = context;
	struct undo_log *undo_log = survey->fresh->undo_log;
	const struct provision_neighbor *wanted;
	struct provision_neighbor dumped;
	uint8_t *state;
	bool is_ours;

	if (!read_neighbor(survey->batch, message, &dumped))
		return;
	is_ours = mark_own_neighbor(survey, &dumped);
	wanted = provision_find_neighbor(survey->fresh, &dumped);
	if (wanted == NULL)
		return;
	state = &undo_log->neighbors[wanted - survey->fresh->neighbors.items];
	if (is_ours) {
		*state = same_neighbor(wanted, &dumped) ? ENTRY_KEPT : ENTRY_SUPERSEDES;
	} else if ((dumped.state & NUD_STATIC) || (dumped.flags & NTF_EXT_LEARNED)) {
		/* Someone has set it. Only a line that is new or changed overrules them. */
		if (same_neighbor(wanted, &dumped) ||
		    difference_of_neighbor(wanted, survey->old) == DIFFERENCE_NONE)
			*state = ENTRY_FOUND;
		else
			survey->result =
				survey->result ?: undo_log_save_displaced(undo_log, message);
	}
}

int survey_addresses_and_neighbors(const struct provision *old, struct undo_log *owned,
                                   const struct provision *fresh, struct request_batch *batch)
{
	struct entry_survey survey = {old, fresh, owned, batch, 0};
	int result;

	/* Of several lines for one neighbour, only the last is given to Linux. */
	for (size_t i = 1; i < fresh->neighbors.count; i++) {
		if (provision_earlier_neighbor(fresh, &fresh->neighbors.items[i]) != NULL)
			fresh->undo_log->neighbors[i - 1] = ENTRY_FOUND;
	}
	netlink_begin(&batch->netlink, RTM_GETADDR, NLM_F_DUMP, sizeof(struct ifaddrmsg));
	result = netlink_call(&batch->netlink, compare_address, &survey);
	if (result != 0 || old->neighbors.count + fresh->neighbors.count == 0)
		return result;
	netlink_begin(&batch->netlink, RTM_GETNEIGH, NLM_F_DUMP, sizeof(struct ndmsg));
	result = netlink_call(&batch->netlink, compare_neighbor, &survey);
	return result ?: survey.result;
}

bool survey_is_displaced(const struct provision *provision, const struct nlmsghdr *dumped,
                         struct request_batch *batch)
{
	const struct provision_neighbor *entry;
	struct provision_neighbor neighbor;

	if (dumped->nlmsg_type == RTM_NEWROUTE)
		return survey_route_is_displaced(provision, dumped);
	if (!read_neighbor(batch, dumped, &neighbor))
		return false;
	entry = provision_find_neighbor(provision, &neighbor);
	return entry != NULL &&
	       provision->undo_log->neighbors[entry - provision->neighbors.items] == ENTRY_ADDED;
}
