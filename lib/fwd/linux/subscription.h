/*
 * A netlink socket for notifications, which are read in two steps: fetch, then deliver.
 *
 * The two steps let notifications be applied during a dump on another socket. Linux makes each
 * part of a dump while it hands over the part before, so exactly one part is always waiting, and
 * that one may be older than a notification. A reader that fetches, then reads one part, and then
 * delivers has applied every part that is older than a notification before the notification.
 */
#pragma once

#include "fwd/linux/netlink.h"

struct subscription {
	struct netlink netlink;
	size_t held_bytes; /* fetched, and not yet delivered */
	_Alignas(8) char held[4 * NETLINK_DATAGRAM_BYTES];
};

/* What a fetch has found. */
enum backlog {
	BACKLOG_EMPTY,   /* nothing was waiting */
	BACKLOG_DRAINED, /* all that was waiting is fetched */
	BACKLOG_REMAINS,
	BACKLOG_LOST, /* the queue overflowed. It is now empty, and the reader must resync */
};

/* As netlink_listen(). netlink_close() closes it. */
int subscription_open(struct subscription *subscription, const struct netns *netns, int protocol,
                      const int *groups, int epoll_fd);

/* Takes a few hundred notifications at most, without blocking. */
enum backlog subscription_fetch(struct subscription *subscription);

/* Both pass the fetched notifications to `handle`. Only the second uses them up. */
void subscription_peek(const struct subscription *subscription, netlink_reader *handle,
                       void *context);
void subscription_deliver(struct subscription *subscription, netlink_reader *handle, void *context);
