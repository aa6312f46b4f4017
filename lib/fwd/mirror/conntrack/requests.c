/* Sends requests in batches. Linux has answered a whole batch by the time that it is sent. */
#include <errno.h>

#include "fwd/mirror/conntrack/follower.h"

enum {
	BATCH = 64,
};

static void follow_answer(const struct nlmsghdr *message, void *entries)
{
	struct conntrack_entry found;

	if (conntrack_read(message, &found))
		entries_follow(entries, &found, SOURCE_ANSWER);
}

/* Linux lacks the entry. No number has been used again since the request was made. */
static void forget(struct entry_mirror *entries, const struct entry_request *request)
{
	struct flow_table *table = entries->tables[request->family];

	if (table != NULL && flow_table_has_entry(table, request->entry))
		entries_remove(entries, table, request->entry);
}

/* Any other refusal is of a change that came too late, and the next pass looks again. */
static int read_answers(struct entry_mirror *entries, struct netlink *netlink)
{
	const struct nlmsghdr *answer = (const struct nlmsghdr *)netlink->reply;

	for (;;) {
		int result = netlink_read(netlink, follow_answer, entries);

		if (result == -EAGAIN)
			return 0;
		if (result == -ENOBUFS)
			return result;
		if (result == -ENOENT && answer->nlmsg_seq < entries->requests.count)
			forget(entries, &entries->requests.items[answer->nlmsg_seq]);
	}
}

int requests_send(struct entry_mirror *entries, struct netlink *netlink)
{
	_Alignas(struct nlmsghdr) char batch[BATCH * CONNTRACK_REQUEST_BYTES];
	int result = 0;

	/* An answer may add a request. */
	for (size_t next = 0; result == 0 && next < entries->requests.count;) {
		size_t size = 0;

		for (int count = 0; count < BATCH && next < entries->requests.count;
		     count++, next++) {
			const struct entry_request *request = &entries->requests.items[next];
			struct nlmsghdr *message = conntrack_put_request(
				batch + size, &request->tuple, &request->what);

			message->nlmsg_seq = next;
			size += message->nlmsg_len;
		}
		result = mnl_socket_sendto(netlink->socket, batch, size) < 0
		                 ? -errno
		                 : read_answers(entries, netlink);
	}
	entries->requests.count = 0;
	return result;
}
