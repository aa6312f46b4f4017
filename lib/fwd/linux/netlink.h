/* A netlink socket in the twins' namespace: requests, dumps and notifications. For one thread. */
#pragma once

#include <libmnl/libmnl.h>
#include <stdbool.h>
#include <stdint.h>

#include "fwd/linux/netns.h"

enum {
	NETLINK_DATAGRAM_BYTES = 32768, /* the most that Linux puts into one part of a dump */
};

struct netlink {
	struct mnl_socket *socket;
	uint32_t sequence;
	bool interrupted;  /* the last dump raced a change and may have gaps */
	char refusal[256]; /* Linux's own words for the last failed request */
	_Alignas(8) char request[1024];
	_Alignas(8) char reply[NETLINK_DATAGRAM_BYTES];
};

typedef void netlink_reader(const struct nlmsghdr *message, void *context);

int netlink_open(struct netlink *netlink, const struct netns *netns, int protocol);
void netlink_close(struct netlink *netlink);
int netlink_fd(const struct netlink *netlink);

/*
 * Opens a socket with a large queue for the notifications of `groups`, which end with a zero, and
 * adds it to an epoll set. Returns 0 or -errno; the socket must be closed either way.
 */
int netlink_listen(struct netlink *netlink, const struct netns *netns, int protocol,
                   const int *groups, int epoll_fd);

/*
 * Starts a request in the socket's own buffer, and returns its zeroed family header of
 * `header_size` bytes. Attributes go to netlink_message().
 */
void *netlink_begin(struct netlink *netlink, uint16_t type, uint16_t flags, size_t header_size);
struct nlmsghdr *netlink_message(struct netlink *netlink);

/* Sends the request and passes each answer to `reader`, which may be NULL. Returns 0 or -errno. */
int netlink_call(struct netlink *netlink, netlink_reader *reader, void *context);

/* The same for a dump. -EAGAIN means that it raced a change, and may have gaps. */
int netlink_dump(struct netlink *netlink, netlink_reader *reader, void *context);

/* The same, with the fields of the request's header as a filter. Linux ignores them otherwise. */
int netlink_dump_filtered(struct netlink *netlink, netlink_reader *reader, void *context);

/* Sends the request without waiting; netlink_read() takes the answers. */
int netlink_send(struct netlink *netlink);
int netlink_send_filtered(struct netlink *netlink); /* a dump, as netlink_dump_filtered() */

/*
 * Passes the messages of one datagram to `reader`, without blocking.
 *
 * Returns 1 if more may follow, 0 at the end of an answer, -EAGAIN if nothing is waiting,
 * -ENOBUFS if notifications were lost, or the -errno with which Linux refused the request.
 */
int netlink_read(struct netlink *netlink, netlink_reader *reader, void *context);

/*
 * Throws away all waiting notifications. Returns whether there were any. The socket may be closed.
 */
bool netlink_discard(struct netlink *netlink);

/* The error in an NLMSG_ERROR or NLMSG_DONE message, as 0 or -errno. Sets `refusal`. */
int netlink_outcome(struct netlink *netlink, const struct nlmsghdr *message);

/* Index attributes by type into `table`, which has `count` entries. Absent ones are NULL. */
void netlink_attributes(const struct nlmsghdr *message, size_t header_size,
                        const struct nlattr **table, unsigned count);
void netlink_nested(const struct nlattr *nest, const struct nlattr **table, unsigned count);
void netlink_attributes_in(const void *start, size_t size, const struct nlattr **table,
                           unsigned count);

/* The payload of an attribute that is present and holds at least `size` bytes, else NULL. */
const void *netlink_payload(const struct nlattr *attribute, size_t size);
bool netlink_says(const struct nlattr *attribute, const char *text);
const char *netlink_text(const struct nlattr *attribute); /* or "" */
uint32_t netlink_u32(const struct nlattr *attribute, uint32_t otherwise);

/* The family header of a message that is long enough to have one, else NULL. */
const void *netlink_header(const struct nlmsghdr *message, size_t header_size);
