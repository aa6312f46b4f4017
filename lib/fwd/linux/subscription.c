#include "fwd/linux/subscription.h"

#include <errno.h>
#include <string.h>

enum {
	DATAGRAMS_PER_FETCH = 512,
};

int subscription_open(struct subscription *subscription, const struct netns *netns, int protocol,
                      const int *groups, int epoll_fd)
{
	subscription->held_bytes = 0;
	return netlink_listen(&subscription->netlink, netns, protocol, groups, epoll_fd);
}

static void hold(const struct nlmsghdr *message, void *context)
{
	struct subscription *subscription = context;

	memcpy(subscription->held + subscription->held_bytes, message, message->nlmsg_len);
	subscription->held_bytes += MNL_ALIGN(message->nlmsg_len);
}

static bool has_room(const struct subscription *subscription)
{
	return subscription->held_bytes + NETLINK_DATAGRAM_BYTES <= sizeof(subscription->held);
}

enum backlog subscription_fetch(struct subscription *subscription)
{
	for (unsigned count = 0; count < DATAGRAMS_PER_FETCH && has_room(subscription); count++) {
		int result = netlink_read(&subscription->netlink, hold, subscription);

		if (result == -EAGAIN)
			return count == 0 ? BACKLOG_EMPTY : BACKLOG_DRAINED;
		if (result < 0) {
			/* After an overflow Linux queues nothing more until the queue is empty. */
			netlink_discard(&subscription->netlink);
			return BACKLOG_LOST;
		}
	}
	return BACKLOG_REMAINS;
}

void subscription_peek(const struct subscription *subscription, netlink_reader *handle,
                       void *context)
{
	for (size_t at = 0; at < subscription->held_bytes;) {
		const struct nlmsghdr *message = (const struct nlmsghdr *)(subscription->held + at);

		handle(message, context);
		at += MNL_ALIGN(message->nlmsg_len);
	}
}

void subscription_deliver(struct subscription *subscription, netlink_reader *handle, void *context)
{
	subscription_peek(subscription, handle, context);
	subscription->held_bytes = 0;
}
