#include "apply/batch.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

enum {
	/* So few that a refusal of each still fits the socket's default receive buffer. */
	BATCH_MESSAGES_MAX = 64,
};

int batch_open(struct request_batch **batch, const struct netns *netns)
{
	int result;

	*batch = calloc(1, sizeof(**batch));
	if (*batch == NULL)
		return -ENOMEM;
	result = netlink_open(&(*batch)->netlink, netns, NETLINK_ROUTE);
	if (result != 0)
		free(*batch);
	return result;
}

void batch_close(struct request_batch *batch)
{
	netlink_close(&batch->netlink);
	free(batch);
}

int batch_link_index(struct request_batch *batch, const char name[IFNAMSIZ])
{
	struct batch_link *link;
	struct ifreq request;

	for (link = batch->twins.links; link < batch->twins.links + batch->twins.count; link++) {
		if (memcmp(link->name, name, IFNAMSIZ) == 0)
			return link->index;
	}
	for (link = batch->links; link < batch->links + BATCH_LINKS; link++) {
		if (memcmp(link->name, name, IFNAMSIZ) == 0)
			return link->index;
	}
	memcpy(request.ifr_name, name, IFNAMSIZ);
	if (ioctl(netlink_fd(&batch->netlink), SIOCGIFINDEX, &request) != 0)
		return 0;
	link = &batch->links[batch->links_seen++ % BATCH_LINKS];
	memcpy(link->name, name, IFNAMSIZ);
	link->index = request.ifr_ifindex;
	return link->index;
}

bool batch_link_name(struct request_batch *batch, int index, char name[IFNAMSIZ])
{
	struct ifreq request = {.ifr_ifindex = index};

	for (unsigned i = 0; i < batch->twins.count; i++) {
		if (batch->twins.links[i].index == index) {
			memcpy(name, batch->twins.links[i].name, IFNAMSIZ);
			return true;
		}
	}
	if (ioctl(netlink_fd(&batch->netlink), SIOCGIFNAME, &request) != 0)
		return false;
	memcpy(name, request.ifr_name, IFNAMSIZ);
	/* One that has taken a twin's former name is not that twin. */
	return batch_link_index(batch, name) == index;
}

struct nlmsghdr *batch_begin(struct request_batch *batch, uint16_t type, uint16_t flags,
                             uint32_t tag)
{
	struct nlmsghdr *message = mnl_nlmsg_put_header(batch->buffer + batch->used);

	message->nlmsg_type = type;
	message->nlmsg_flags = NLM_F_REQUEST | flags;
	message->nlmsg_seq = tag;
	return message;
}

void batch_commit(struct request_batch *batch, const struct nlmsghdr *message)
{
	batch->used += message->nlmsg_len;
	if (++batch->count == BATCH_MESSAGES_MAX || batch->used > BATCH_MESSAGE_BYTES_MAX)
		batch_flush(batch);
}

static void report_error(const struct request_batch *batch, uint32_t tag, int code,
                         const char *words)
{
	if (batch->refused != NULL)
		batch->refused(tag, code, words, batch->context);
}

static void fail_all(const struct request_batch *batch, int code)
{
	const struct nlmsghdr *message = (const struct nlmsghdr *)batch->buffer;

	for (int left = batch->used; mnl_nlmsg_ok(message, left);
	     message = mnl_nlmsg_next(message, &left))
		report_error(batch, message->nlmsg_seq, code, strerror(-code));
}

/* Reads the errors without waiting, since Linux handles requests inside the sender's call. */
static int read_errors(struct request_batch *batch)
{
	struct netlink *netlink = &batch->netlink;
	const struct nlmsghdr *answer = (const struct nlmsghdr *)netlink->reply;
	ssize_t size;

	while ((size = recv(netlink_fd(netlink), netlink->reply, sizeof(netlink->reply),
	                    MSG_DONTWAIT)) >= 0) {
		int code = 0;

		if (mnl_nlmsg_ok(answer, size) && answer->nlmsg_type == NLMSG_ERROR)
			code = netlink_outcome(netlink, answer);
		if (code != 0)
			report_error(batch, answer->nlmsg_seq, code, netlink->refusal);
	}
	return errno == EAGAIN ? 0 : -errno;
}

void batch_flush(struct request_batch *batch)
{
	int result;

	if (batch->count == 0)
		return;
	if (mnl_socket_sendto(batch->netlink.socket, batch->buffer, batch->used) < 0)
		result = -errno;
	else
		result = read_errors(batch);
	if (result != 0)
		fail_all(batch, result);
	batch->count = 0;
	batch->used = 0;
}
