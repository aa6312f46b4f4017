/* Everything is kept as the message that describes it. The linker sends the mirror's calls here. */
#include "fake_linux.h"

#include <errno.h>
#include <linux/if.h>
#include <linux/netconf.h>
#include <linux/nexthop.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>

#include <rte_common.h>

#include "fwd/base/array.h"

enum {
	MESSAGE_BYTES = 1024,
	DESCRIPTORS_MAX = 256,
};

struct fake_linux fake_linux = {.entries_per_part = 20};

/* What tells an entry from others of its kind. It has no padding. */
struct entry_key {
	struct ip_prefix prefix;
	uint16_t tos;
	uint32_t table;
	uint32_t id; /* an ifindex, an object's id, a route's metric or a rule's priority */
};

struct stored_entry {
	struct entry_key key;
	struct nlmsghdr *message;
};

struct datagram_copy {
	STAILQ_ENTRY(datagram_copy) of_queue;
	size_t size;
	_Alignas(8) char bytes[];
};

static struct fake_socket {
	uint64_t groups;
	bool is_strict, has_overflowed;
	STAILQ_HEAD(, datagram_copy) queue;
	struct fake_dump {
		uint16_t type; /* of its entries, or 0 if none is running */
		uint8_t family;
		uint32_t sequence, ifindex, table;
		size_t next;
	} dump;
} sockets[DESCRIPTORS_MAX];

/* By the type of their RTM_NEW message. */
static ARRAY(struct stored_entry) stores[RTM_MAX];

/* The poller's thread makes requests too. Tests change nothing while it does. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static void *checked(void *memory)
{
	if (memory == NULL)
		abort();
	return memory;
}

static uint8_t family_in(const struct nlmsghdr *message)
{
	return *(const uint8_t *)mnl_nlmsg_get_payload(message);
}

static void enqueue(struct fake_socket *socket, const void *bytes, size_t size)
{
	struct datagram_copy *datagram = checked(malloc(sizeof(*datagram) + size));

	datagram->size = size;
	memcpy(datagram->bytes, bytes, size);
	STAILQ_INSERT_TAIL(&socket->queue, datagram, of_queue);
}

static struct nlmsghdr *build(uint16_t type, message_builder *put, const void *item)
{
	struct nlmsghdr *message = mnl_nlmsg_put_header(checked(calloc(1, MESSAGE_BYTES)));

	message->nlmsg_type = type;
	put(message, item);
	return message;
}

static int group_of_message(const struct nlmsghdr *message)
{
	bool is_ipv4 = family_in(message) == AF_INET;

	switch (message->nlmsg_type & ~1) {
	case RTM_NEWLINK:
		return RTNLGRP_LINK;
	case RTM_NEWADDR:
		return is_ipv4 ? RTNLGRP_IPV4_IFADDR : RTNLGRP_IPV6_IFADDR;
	case RTM_NEWROUTE:
		return is_ipv4 ? RTNLGRP_IPV4_ROUTE : RTNLGRP_IPV6_ROUTE;
	case RTM_NEWRULE:
		return is_ipv4 ? RTNLGRP_IPV4_RULE : RTNLGRP_IPV6_RULE;
	case RTM_NEWNEIGH:
		return RTNLGRP_NEIGH;
	default:
		return RTNLGRP_NEXTHOP;
	}
}

static void announce(const struct nlmsghdr *message)
{
	int group = group_of_message(message);

	for (int fd = 0; fd < DESCRIPTORS_MAX && !fake_linux.is_silent; fd++) {
		if (sockets[fd].groups >> group & 1 && !sockets[fd].has_overflowed)
			enqueue(&sockets[fd], message, message->nlmsg_len);
	}
}

static struct stored_entry *find(uint16_t type, struct entry_key key)
{
	for (size_t i = 0; i < stores[type].count; i++) {
		if (memcmp(&stores[type].items[i].key, &key, sizeof(key)) == 0)
			return &stores[type].items[i];
	}
	return NULL;
}

/* Takes over the message. `old` is the entry that it replaces, or NULL. */
static void store(struct stored_entry *old, struct entry_key key, struct nlmsghdr *message)
{
	struct stored_entry entry = {key, message};

	announce(message);
	message->nlmsg_flags = 0;
	if (old != NULL) {
		free(old->message);
		*old = entry;
	} else if (!array_push(&stores[message->nlmsg_type], entry)) {
		abort();
	}
}

/* Whether a dump that has passed `entry` and ended with `last` counts it to find its place. */
static bool is_counted(const struct stored_entry *entry, const struct stored_entry *last)
{
	const struct entry_key *a = &entry->key, *b = &last->key;

	if (entry->message->nlmsg_type != RTM_NEWROUTE)
		return true;
	if (a->prefix.address.family == IPV6)
		return b->prefix.address.family == IPV6 && a->table == b->table;
	return memcmp(&a->prefix.address, &b->prefix.address, sizeof(a->prefix.address)) == 0;
}

static void unstore(struct stored_entry *entry)
{
	uint16_t type = ((struct stored_entry *)checked(entry))->message->nlmsg_type;
	struct stored_entry *entries = stores[type].items;
	size_t at = entry - entries;

	for (int fd = 0; fd < DESCRIPTORS_MAX; fd++) {
		struct fake_dump *dump = &sockets[fd].dump;

		if (dump->type == type && at < dump->next && dump->next <= stores[type].count &&
		    !is_counted(entry, &entries[dump->next - 1]))
			dump->next--;
	}
	entry->message->nlmsg_type++; /* RTM_DEL follows RTM_NEW */
	announce(entry->message);
	free(entry->message);
	memmove(entry, entry + 1, (--stores[type].count - at) * sizeof(*entry));
}

static struct entry_key key_of_route(const struct fake_route *route)
{
	return (struct entry_key){parse_prefix(route->prefix), route->tos, route->table,
	                          route->metric};
}

void linux_add_route(struct fake_route route, uint16_t flags)
{
	struct nlmsghdr *message = build(RTM_NEWROUTE, put_route, &route);
	struct entry_key key = key_of_route(&route);

	message->nlmsg_flags = flags;
	store(flags & NLM_F_REPLACE ? find(RTM_NEWROUTE, key) : NULL, key, message);
}

void linux_delete_route(struct fake_route route)
{
	struct nlmsghdr *message = build(RTM_NEWROUTE, put_route, &route);
	struct stored_entry *entry = NULL;

	for (size_t i = 0; entry == NULL && i < stores[RTM_NEWROUTE].count; i++) {
		if (memcmp(stores[RTM_NEWROUTE].items[i].message, message, message->nlmsg_len) == 0)
			entry = &stores[RTM_NEWROUTE].items[i];
	}
	free(message);
	unstore(entry);
}

static struct ifinfomsg *link_in(const struct nlmsghdr *message)
{
	return mnl_nlmsg_get_payload(message);
}

void linux_set_link(struct fake_link link)
{
	struct nlmsghdr *message = build(RTM_NEWLINK, put_link, &link);
	struct entry_key key = {.id = link.ifindex};
	struct stored_entry *old = find(RTM_NEWLINK, key);
	struct ifinfomsg *header = link_in(message);

	header->ifi_change =
		old == NULL ? ~0u : (header->ifi_flags ^ link_in(old->message)->ifi_flags) & IFF_UP;
	store(old, key, message);
}

void linux_delete_link(int ifindex)
{
	unstore(find(RTM_NEWLINK, (struct entry_key){.id = ifindex}));
}

void linux_release_from_bridge(int ifindex)
{
	struct nlmsghdr *message =
		build(RTM_DELLINK, put_link, &(struct fake_link){.ifindex = ifindex});

	link_in(message)->ifi_family = AF_BRIDGE;
	announce(message);
	free(message);
}

static struct entry_key key_on_link(const char *address, int ifindex)
{
	return (struct entry_key){.prefix = parse_prefix(address), .id = ifindex};
}

static void set(uint16_t type, struct entry_key key, message_builder *put, const void *item)
{
	store(find(type, key), key, build(type, put, item));
}

void linux_set_address(struct fake_address address)
{
	set(RTM_NEWADDR, key_on_link(address.prefix, address.ifindex), put_address, &address);
}

void linux_delete_address(struct fake_address address)
{
	unstore(find(RTM_NEWADDR, key_on_link(address.prefix, address.ifindex)));
}

void linux_set_neighbor(struct fake_neighbor neighbor)
{
	set(RTM_NEWNEIGH, key_on_link(neighbor.address, neighbor.ifindex), put_neighbor, &neighbor);
}

void linux_delete_neighbor(struct fake_neighbor neighbor)
{
	unstore(find(RTM_NEWNEIGH, key_on_link(neighbor.address, neighbor.ifindex)));
}

void linux_set_object(struct fake_object object)
{
	set(RTM_NEWNEXTHOP, (struct entry_key){.id = object.id}, put_object, &object);
}

void linux_delete_object(uint32_t id)
{
	unstore(find(RTM_NEWNEXTHOP, (struct entry_key){.id = id}));
}

static struct entry_key key_of_rule(const struct fake_rule *rule)
{
	return (struct entry_key){.prefix.address.family = rule->is_ipv6, .id = rule->priority};
}

void linux_add_rule(struct fake_rule rule)
{
	struct stored_entry *rules, added;
	size_t at = stores[RTM_NEWRULE].count;

	store(NULL, key_of_rule(&rule), build(RTM_NEWRULE, put_rule, &rule));
	rules = stores[RTM_NEWRULE].items;
	for (added = rules[at]; at > 0 && rules[at - 1].key.id > rule.priority; at--)
		rules[at] = rules[at - 1];
	rules[at] = added;
}

void linux_delete_rule(struct fake_rule rule)
{
	unstore(find(RTM_NEWRULE, key_of_rule(&rule)));
}

void linux_overflow(int group)
{
	for (int fd = 0; fd < DESCRIPTORS_MAX; fd++)
		sockets[fd].has_overflowed |= sockets[fd].groups >> group & 1;
}

void linux_clear_counts(void)
{
	fake_linux = (struct fake_linux){.entries_per_part = fake_linux.entries_per_part};
}

static void end_answer(struct fake_socket *socket, uint16_t type, uint32_t sequence, int error)
{
	struct {
		struct nlmsghdr header;
		struct nlmsgerr body;
	} end = {{sizeof(end), type, 0, sequence, 0}, {.error = error}};

	enqueue(socket, &end, sizeof(end));
}

/* Like Linux without its VLAN module, it answers a request for VLANs with every link. */
static void make_dump_part(struct fake_socket *socket)
{
	_Alignas(8) char part[NETLINK_DATAGRAM_BYTES];
	struct fake_dump *dump = &socket->dump;
	size_t size = 0;

	for (unsigned count = 0;
	     count < fake_linux.entries_per_part && dump->next < stores[dump->type].count;) {
		const struct stored_entry *entry = &stores[dump->type].items[dump->next++];

		if ((dump->family != AF_UNSPEC && dump->family != family_in(entry->message)) ||
		    (dump->table != 0 && dump->table != entry->key.table) ||
		    (dump->ifindex != 0 && dump->ifindex != entry->key.id))
			continue;
		memcpy(part + size, entry->message, entry->message->nlmsg_len);
		((struct nlmsghdr *)(part + size))->nlmsg_seq = dump->sequence;
		size += entry->message->nlmsg_len;
		fake_linux.entries_dumped++;
		count++;
	}
	if (size > 0) {
		enqueue(socket, part, size);
		return;
	}
	end_answer(socket, NLMSG_DONE, dump->sequence, 0);
	dump->type = 0;
}

static int begin_dump(struct fake_socket *socket, const struct nlmsghdr *request)
{
	const struct ifaddrmsg *address = mnl_nlmsg_get_payload(request);
	uint16_t type = request->nlmsg_type;
	int error = type == RTM_GETROUTE ? fake_linux.route_dump_error : 0;

	fake_linux.dumps[type]++;
	if (type == RTM_GETROUTE) {
		fake_linux.last_route_dump_family = family_in(request);
		fake_linux.route_dump_error = 0;
	}
	if (type == RTM_GETRULE)
		error = fake_linux.rule_dump_error;
	if (error != 0)
		return error;
	/* RTM_GET comes two after RTM_NEW. */
	socket->dump = (struct fake_dump){type - 2, family_in(request), request->nlmsg_seq};
	if (type == RTM_GETADDR && socket->is_strict)
		socket->dump.ifindex = address->ifa_index;
	if (type == RTM_GETROUTE && socket->is_strict) {
		const struct nlattr *attributes[RTA_TABLE + 1];

		netlink_attributes(request, sizeof(struct rtmsg), attributes, RTE_DIM(attributes));
		socket->dump.table = netlink_u32(attributes[RTA_TABLE], 0);
	}
	make_dump_part(socket);
	return 0;
}

static void reply(struct fake_socket *socket, const struct nlmsghdr *request,
                  const struct nlmsghdr *message)
{
	_Alignas(8) char copy[MESSAGE_BYTES];

	memcpy(copy, message, message->nlmsg_len);
	((struct nlmsghdr *)copy)->nlmsg_seq = request->nlmsg_seq;
	enqueue(socket, copy, message->nlmsg_len);
}

static void put_conf_all(struct nlmsghdr *message, const void *request)
{
	struct netconfmsg *header = mnl_nlmsg_put_extra_header(message, sizeof(*header));

	header->ncm_family = family_in(request);
	mnl_attr_put_u32(message, NETCONFA_FORWARDING, 1);
}

static struct entry_key key_in_neighbor_query(const struct nlmsghdr *request)
{
	const struct ndmsg *header = mnl_nlmsg_get_payload(request);
	const struct nlattr *destination = mnl_nlmsg_get_payload_offset(request, sizeof(*header));
	struct ip_address address = ip_address_of(header->ndm_family == AF_INET ? IPV4 : IPV6,
	                                          mnl_attr_get_payload(destination));

	return (struct entry_key){.prefix = ip_host_prefix(&address), .id = header->ndm_ifindex};
}

/* The probe for a receive handler finds none, if the kernel has the kind that it asks for. */
static int answer_probe(const struct nlmsghdr *request)
{
	const struct nlattr *link[IFLA_LINKINFO + 1], *info[IFLA_INFO_KIND + 1];

	netlink_attributes(request, sizeof(struct ifinfomsg), link, MNL_ARRAY_SIZE(link));
	netlink_nested(link[IFLA_LINKINFO], info, MNL_ARRAY_SIZE(info));
	return fake_linux.only_kind == NULL ||
	                       netlink_says(info[IFLA_INFO_KIND], fake_linux.only_kind)
	               ? -EEXIST
	               : -EOPNOTSUPP;
}

/* Returns the error that ends the answer. Any other request, such as a change, just succeeds. */
static int answer_query(struct fake_socket *socket, const struct nlmsghdr *request)
{
	const struct stored_entry *entry;
	struct entry_key key = {0};
	struct nlmsghdr *made;

	fake_linux.queries[request->nlmsg_type]++;
	switch (request->nlmsg_type) {
	case RTM_NEWLINK:
		return request->nlmsg_flags & NLM_F_CREATE ? answer_probe(request) : 0;
	case RTM_GETLINK:
		key.id = link_in(request)->ifi_index;
		break;
	case RTM_GETNEIGH:
		key = key_in_neighbor_query(request);
		break;
	case RTM_GETNEXTHOP:
		key.id = mnl_attr_get_u32(
			mnl_nlmsg_get_payload_offset(request, sizeof(struct nhmsg)));
		break;
	case RTM_GETNETCONF:
		made = build(RTM_NEWNETCONF, put_conf_all, request);
		reply(socket, request, made);
		free(made);
		return 0;
	default:
		return 0;
	}
	entry = find(request->nlmsg_type - 2, key);
	if (entry == NULL)
		return request->nlmsg_type == RTM_GETLINK ? -ENODEV : -ENOENT;
	reply(socket, request, entry->message);
	return 0;
}

/* The linker's --wrap sends each call of a function to the one with this name. */
#define STANDS_IN_FOR(function) __asm__("__wrap_" #function)

int fake_socket(const struct netns *netns, int domain, int type, int protocol)
	STANDS_IN_FOR(netns_socket);
int fake_open_file(const struct netns *netns, const char *path, int flags)
	STANDS_IN_FOR(netns_open_file);
int fake_run(const struct netns *netns, int (*function)(void *), void *context)
	STANDS_IN_FOR(netns_run);
int fake_next_bpf_link(uint32_t id, uint32_t *next) STANDS_IN_FOR(bpf_link_get_next_id);
int fake_bind(struct mnl_socket *socket, unsigned groups, pid_t pid) STANDS_IN_FOR(mnl_socket_bind);
int fake_setsockopt(const struct mnl_socket *handle, int option, void *value, socklen_t size)
	STANDS_IN_FOR(mnl_socket_setsockopt);
ssize_t fake_sendto(const struct mnl_socket *handle, const void *request, size_t size)
	STANDS_IN_FOR(mnl_socket_sendto);
ssize_t fake_recv(int fd, void *buffer, size_t size, int flags) STANDS_IN_FOR(recv);
ssize_t fake_recvfrom(int fd, void *buffer, size_t size, int flags, void *sender,
                      socklen_t *sender_size) STANDS_IN_FOR(recvfrom);

/* The descriptor is only a handle. This kernel has no netfilter, IPsec or socket lists. */
int fake_socket(const struct netns *netns __rte_unused, int domain, int type __rte_unused,
                int protocol)
{
	int fd;

	if (domain != AF_NETLINK || protocol != NETLINK_ROUTE)
		return -EPROTONOSUPPORT;
	fd = socket(AF_UNIX, SOCK_DGRAM, 0);
	if (fd < 0 || fd >= DESCRIPTORS_MAX)
		abort();
	sockets[fd] = (struct fake_socket){0};
	STAILQ_INIT(&sockets[fd].queue);
	return fd;
}

int fake_open_file(const struct netns *netns __rte_unused, const char *path, int flags __rte_unused)
{
	return strcmp(path, "/proc/thread-self/ns/net") == 0 ? socket(AF_UNIX, SOCK_DGRAM, 0)
	                                                     : -ENOENT;
}

int fake_run(const struct netns *netns __rte_unused, int (*function)(void *) __rte_unused,
             void *context __rte_unused)
{
	return 0;
}

int fake_next_bpf_link(uint32_t id __rte_unused, uint32_t *next __rte_unused)
{
	return -ENOENT;
}

int fake_bind(struct mnl_socket *socket __rte_unused, unsigned groups __rte_unused,
              pid_t pid __rte_unused)
{
	return 0;
}

int fake_setsockopt(const struct mnl_socket *handle, int option, void *value,
                    socklen_t size __rte_unused)
{
	struct fake_socket *socket = &sockets[mnl_socket_get_fd(handle)];

	if (option == NETLINK_ADD_MEMBERSHIP)
		socket->groups |= UINT64_C(1) << *(int *)value;
	if (option == NETLINK_GET_STRICT_CHK)
		socket->is_strict = *(int *)value;
	return 0;
}

ssize_t fake_sendto(const struct mnl_socket *handle, const void *request, size_t size)
{
	struct fake_socket *socket = &sockets[mnl_socket_get_fd(handle)];
	const struct nlmsghdr *header = request;
	bool is_dump = (header->nlmsg_flags & NLM_F_DUMP) == NLM_F_DUMP;
	int error;

	pthread_mutex_lock(&lock);
	fake_linux.requests++;
	error = is_dump ? begin_dump(socket, header) : answer_query(socket, header);
	if (!is_dump || error != 0)
		end_answer(socket, NLMSG_ERROR, header->nlmsg_seq, error);
	pthread_mutex_unlock(&lock);
	return (ssize_t)size;
}

ssize_t fake_recv(int fd, void *buffer, size_t size, int flags __rte_unused)
{
	struct fake_socket *socket = &sockets[fd];
	struct datagram_copy *datagram = STAILQ_FIRST(&socket->queue);
	size_t whole;

	if (socket->has_overflowed || datagram == NULL) {
		errno = socket->has_overflowed ? ENOBUFS : EAGAIN;
		socket->has_overflowed = false;
		return -1;
	}
	whole = datagram->size;
	if (size > 0)
		memcpy(buffer, datagram->bytes, RTE_MIN(size, whole));
	STAILQ_REMOVE_HEAD(&socket->queue, of_queue);
	free(datagram);
	pthread_mutex_lock(&lock);
	if (socket->dump.type != 0)
		make_dump_part(socket);
	pthread_mutex_unlock(&lock);
	return (ssize_t)whole;
}

ssize_t fake_recvfrom(int fd, void *buffer, size_t size, int flags, void *sender __rte_unused,
                      socklen_t *sender_size __rte_unused)
{
	return fake_recv(fd, buffer, size, flags);
}
