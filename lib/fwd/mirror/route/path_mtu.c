#include "fwd/mirror/route/path_mtu.h"

#include <fcntl.h>
#include <linux/rtnetlink.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

enum {
	/* An expired entry only sends large packets through Linux, so its removal can wait. */
	EXPIRY_TICKS = 10,
};

struct path_mtu_search {
	struct path_mtu_list *list;
	bool failed;
};

/* Leaves `count` as it is if the kernel has no IPv6. */
static void read_message_count(const struct netns *netns, unsigned long long *count)
{
	static const char name[] = "Icmp6InPktTooBigs";
	int fd = netns_open_file(netns, "/proc/thread-self/net/snmp6", O_RDONLY);
	char text[8192];
	ssize_t length;
	const char *row;

	if (fd < 0)
		return;
	length = read(fd, text, sizeof(text) - 1);
	close(fd);
	text[length > 0 ? length : 0] = '\0';
	row = strstr(text, name);
	if (row != NULL)
		*count = strtoull(row + strlen(name), NULL, 10);
}

/* The cache also holds redirects, which have no MTU. */
static void take_cached_route(const struct nlmsghdr *message, void *context)
{
	const struct nlattr *attributes[RTA_METRICS + 1], *metrics[RTAX_MTU + 1];
	struct path_mtu_search *search = context;
	const void *destination;
	uint32_t mtu;

	netlink_attributes(message, sizeof(struct rtmsg), attributes, MNL_ARRAY_SIZE(attributes));
	netlink_nested(attributes[RTA_METRICS], metrics, MNL_ARRAY_SIZE(metrics));
	destination = netlink_payload(attributes[RTA_DST], IP_ADDRESS_BYTES);
	mtu = netlink_u32(metrics[RTAX_MTU], 0);
	if (destination != NULL && mtu != 0 && mtu <= UINT16_MAX)
		search->failed |=
			!array_push(&search->list->sorted,
		                    ((struct path_mtu){ip_address_of(IPV6, destination), mtu}));
}

static int compare(const void *left, const void *right)
{
	const struct path_mtu *a = left, *b = right;

	return memcmp(&a->destination, &b->destination, sizeof(a->destination)) ?: a->mtu - b->mtu;
}

static bool dump(struct netlink *netlink, struct path_mtu_list *list)
{
	struct rtmsg *request = netlink_begin(netlink, RTM_GETROUTE, NLM_F_DUMP, sizeof(*request));
	struct path_mtu_search search = {list, false};

	request->rtm_family = AF_INET6;
	request->rtm_flags = RTM_F_CLONED;
	*list = (struct path_mtu_list){0};
	if (netlink_dump_filtered(netlink, take_cached_route, &search) != 0 || search.failed) {
		free(list->sorted.items);
		return false;
	}
	if (list->sorted.count > 0)
		qsort(list->sorted.items, list->sorted.count, sizeof(struct path_mtu), compare);
	return true;
}

bool path_mtus_poll(struct path_mtu_watch *watch, const struct netns *netns,
                    struct netlink *netlink, struct path_mtu_list *list)
{
	unsigned long long before = watch->messages;
	bool is_due = watch->dump_in > 0 && --watch->dump_in == 0, is_read;

	read_message_count(netns, &watch->messages);
	if (watch->messages == before && !is_due)
		return false;
	is_read = dump(netlink, list);
	/* Looks again a tick after a message, as Linux counts it before it acts on it. */
	if (!is_read || watch->messages != before)
		watch->dump_in = 1;
	else
		watch->dump_in = list->sorted.count > 0 ? EXPIRY_TICKS : 0;
	return is_read;
}

size_t path_mtu_position(const struct path_mtu_list *list, const struct ip_address *address)
{
	size_t low = 0, high = list->sorted.count;

	while (low < high) {
		size_t middle = (low + high) / 2;

		if (memcmp(&list->sorted.items[middle].destination, address, sizeof(*address)) < 0)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

unsigned path_mtu_find(const struct path_mtu_list *list, const struct ip_address *destination)
{
	size_t at = path_mtu_position(list, destination);

	if (at == list->sorted.count ||
	    memcmp(&list->sorted.items[at].destination, destination, sizeof(*destination)) != 0)
		return 0;
	return list->sorted.items[at].mtu;
}
