#include "fwd/linux/netlink.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <unistd.h>

enum {
	QUEUE_BYTES = 64 << 20, /* about 160,000 notifications; more are lost and cost a resync */
};

int netlink_open(struct netlink *netlink, const struct netns *netns, int protocol)
{
	int fd = netns_socket(netns, AF_NETLINK, SOCK_RAW, protocol);
	int on = 1;

	netlink->socket = NULL;
	netlink->sequence = 0;
	if (fd < 0)
		return fd;
	netlink->socket = mnl_socket_fdopen(fd);
	if (netlink->socket == NULL) {
		close(fd);
		return -ENOMEM;
	}
	mnl_socket_setsockopt(netlink->socket, NETLINK_EXT_ACK, &on, sizeof(on));
	mnl_socket_setsockopt(netlink->socket, NETLINK_CAP_ACK, &on, sizeof(on));
	if (mnl_socket_bind(netlink->socket, 0, MNL_SOCKET_AUTOPID) != 0) {
		int result = -errno;

		netlink_close(netlink);
		return result;
	}
	return 0;
}

void netlink_close(struct netlink *netlink)
{
	if (netlink->socket != NULL)
		mnl_socket_close(netlink->socket);
	netlink->socket = NULL;
}

int netlink_fd(const struct netlink *netlink)
{
	return mnl_socket_get_fd(netlink->socket);
}

static int set_option(struct netlink *netlink, int option, int value)
{
	return mnl_socket_setsockopt(netlink->socket, option, &value, sizeof(value)) == 0 ? 0
	                                                                                  : -errno;
}

int netlink_listen(struct netlink *netlink, const struct netns *netns, int protocol,
                   const int *groups, int epoll_fd)
{
	struct epoll_event event = {.events = EPOLLIN};
	int result = netlink_open(netlink, netns, protocol), size = QUEUE_BYTES;

	for (; result == 0 && *groups != 0; groups++)
		result = set_option(netlink, NETLINK_ADD_MEMBERSHIP, *groups);
	if (result != 0)
		return result;
	if (setsockopt(netlink_fd(netlink), SOL_SOCKET, SO_RCVBUFFORCE, &size, sizeof(size)) != 0)
		setsockopt(netlink_fd(netlink), SOL_SOCKET, SO_RCVBUF, &size, sizeof(size));
	return epoll_ctl(epoll_fd, EPOLL_CTL_ADD, netlink_fd(netlink), &event) == 0 ? 0 : -errno;
}

struct nlmsghdr *netlink_message(struct netlink *netlink)
{
	return (struct nlmsghdr *)netlink->request;
}

void *netlink_begin(struct netlink *netlink, uint16_t type, uint16_t flags, size_t header_size)
{
	struct nlmsghdr *message;

	memset(netlink->request, 0, sizeof(netlink->request));
	message = mnl_nlmsg_put_header(netlink->request);
	message->nlmsg_type = type;
	message->nlmsg_flags = NLM_F_REQUEST | NLM_F_ACK | flags;
	message->nlmsg_seq = ++netlink->sequence;
	return mnl_nlmsg_put_extra_header(message, header_size);
}

int netlink_send(struct netlink *netlink)
{
	const struct nlmsghdr *message = netlink_message(netlink);

	netlink->interrupted = false;
	return mnl_socket_sendto(netlink->socket, message, message->nlmsg_len) < 0 ? -errno : 0;
}

int netlink_outcome(struct netlink *netlink, const struct nlmsghdr *message)
{
	const int *code = netlink_header(message, sizeof(*code));
	const struct nlattr *attributes[NLMSGERR_ATTR_MSG + 1];
	const struct nlattr *words;
	int outcome;

	if (code == NULL || *code >= 0)
		return 0;
	/* Accept only Linux's own error numbers, up to 4095: callers negate them. */
	outcome = *code >= -4095 ? *code : -EPROTO;
	netlink_attributes(
		message, message->nlmsg_type == NLMSG_ERROR ? sizeof(struct nlmsgerr) : sizeof(int),
		attributes, MNL_ARRAY_SIZE(attributes));
	words = message->nlmsg_flags & NLM_F_ACK_TLVS ? attributes[NLMSGERR_ATTR_MSG] : NULL;
	if (words != NULL)
		snprintf(netlink->refusal, sizeof(netlink->refusal), "%.*s",
		         (int)mnl_attr_get_payload_len(words), mnl_attr_get_str(words));
	else
		snprintf(netlink->refusal, sizeof(netlink->refusal), "%s", strerror(-outcome));
	return outcome;
}

static int read_datagram(struct netlink *netlink, int flags, netlink_reader *reader, void *context)
{
	const struct nlmsghdr *message = (const struct nlmsghdr *)netlink->reply;
	struct sockaddr_nl sender = {0};
	socklen_t sender_size = sizeof(sender);
	int left = recvfrom(netlink_fd(netlink), netlink->reply, sizeof(netlink->reply),
	                    flags | MSG_TRUNC, (struct sockaddr *)&sender, &sender_size);

	if (left < 0)
		return errno == EINTR ? 1 : -errno;
	if (left > (int)sizeof(netlink->reply))
		return -ENOBUFS;
	if (sender.nl_pid != 0)
		return 1;
	for (; mnl_nlmsg_ok(message, left); message = mnl_nlmsg_next(message, &left)) {
		/* Skips the rest of an earlier answer, which was given up on. */
		if (netlink->sequence != 0 && message->nlmsg_seq != netlink->sequence)
			continue;
		if (message->nlmsg_flags & NLM_F_DUMP_INTR)
			netlink->interrupted = true;
		if (message->nlmsg_type == NLMSG_ERROR || message->nlmsg_type == NLMSG_DONE)
			return netlink_outcome(netlink, message);
		if (reader != NULL && message->nlmsg_type >= NLMSG_MIN_TYPE)
			reader(message, context);
	}
	return 1;
}

int netlink_read(struct netlink *netlink, netlink_reader *reader, void *context)
{
	return read_datagram(netlink, MSG_DONTWAIT, reader, context);
}

bool netlink_discard(struct netlink *netlink)
{
	bool any = false;

	while (netlink->socket != NULL &&
	       (recv(netlink_fd(netlink), NULL, 0, MSG_DONTWAIT) >= 0 || errno == ENOBUFS))
		any = true;
	return any;
}

int netlink_call(struct netlink *netlink, netlink_reader *reader, void *context)
{
	int result = netlink_send(netlink);

	netlink->refusal[0] = '\0';
	if (result == 0) {
		do
			result = read_datagram(netlink, 0, reader, context);
		while (result > 0);
	}
	if (result < 0 && netlink->refusal[0] == '\0')
		snprintf(netlink->refusal, sizeof(netlink->refusal), "%s", strerror(-result));
	return result;
}

int netlink_dump(struct netlink *netlink, netlink_reader *reader, void *context)
{
	int result = netlink_call(netlink, reader, context);

	return result == 0 && netlink->interrupted ? -EAGAIN : result;
}

int netlink_dump_filtered(struct netlink *netlink, netlink_reader *reader, void *context)
{
	int result = set_option(netlink, NETLINK_GET_STRICT_CHK, 1)
	                     ?: netlink_dump(netlink, reader, context);

	set_option(netlink, NETLINK_GET_STRICT_CHK, 0);
	return result;
}

/* Linux notes the option when the dump begins. */
int netlink_send_filtered(struct netlink *netlink)
{
	int result = set_option(netlink, NETLINK_GET_STRICT_CHK, 1) ?: netlink_send(netlink);

	set_option(netlink, NETLINK_GET_STRICT_CHK, 0);
	return result;
}

void netlink_attributes_in(const void *start, size_t size, const struct nlattr **table,
                           unsigned count)
{
	const struct nlattr *attr;

	for (unsigned type = 0; type < count; type++)
		table[type] = NULL;
	mnl_attr_for_each_payload((void *)start, size) {
		if (mnl_attr_get_type(attr) < count)
			table[mnl_attr_get_type(attr)] = attr;
	}
}

void netlink_attributes(const struct nlmsghdr *message, size_t header_size,
                        const struct nlattr **table, unsigned count)
{
	size_t size = mnl_nlmsg_get_payload_len(message), skip = MNL_ALIGN(header_size);

	netlink_attributes_in(mnl_nlmsg_get_payload_offset(message, header_size),
	                      size > skip ? size - skip : 0, table, count);
}

void netlink_nested(const struct nlattr *nest, const struct nlattr **table, unsigned count)
{
	netlink_attributes_in(nest != NULL ? mnl_attr_get_payload(nest) : "",
	                      nest != NULL ? mnl_attr_get_payload_len(nest) : 0, table, count);
}

const void *netlink_payload(const struct nlattr *attribute, size_t size)
{
	if (attribute == NULL || mnl_attr_get_payload_len(attribute) < size)
		return NULL;
	return mnl_attr_get_payload(attribute);
}

bool netlink_says(const struct nlattr *attribute, const char *text)
{
	const char *payload = netlink_payload(attribute, strlen(text) + 1);

	return payload != NULL && memcmp(payload, text, strlen(text) + 1) == 0;
}

const char *netlink_text(const struct nlattr *attribute)
{
	const char *text = netlink_payload(attribute, 1);

	return text != NULL && memchr(text, '\0', mnl_attr_get_payload_len(attribute)) != NULL
	               ? text
	               : "";
}

uint32_t netlink_u32(const struct nlattr *attribute, uint32_t otherwise)
{
	const uint32_t *value = netlink_payload(attribute, sizeof(*value));

	return value != NULL ? *value : otherwise;
}

const void *netlink_header(const struct nlmsghdr *message, size_t header_size)
{
	if (mnl_nlmsg_get_payload_len(message) < header_size)
		return NULL;
	return mnl_nlmsg_get_payload(message);
}
