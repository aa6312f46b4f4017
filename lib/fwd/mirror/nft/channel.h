/*
 * The sockets by which the state hears from Linux. Whatever waits for Linux here goes on taking
 * notifications meanwhile, so that no long dump delays a gap or an element.
 *
 * The elements of one set at a time are dumped in the background, a part with each fetch of
 * notifications. linux/subscription.h tells why that keeps the two in order.
 */
#pragma once

#include "fwd/linux/subscription.h"
#include "fwd/mirror/nft/elements.h"
#include "fwd/mirror/nft/state.h"

struct nft_channel {
	struct nft_state *state;
	const struct netns *netns;
	uint64_t overflows;
	bool holds_back; /* what notifications change is not published yet */

	struct set_reading reading;
	bool is_dumping_elements;

	struct netlink requests, elements; /* closed to end a dump, and opened again when needed */
	struct subscription notifications;
};

/* Has a socket hold the notifications of the largest transaction. */
void nft_enlarge_queue(struct netlink *notifications);

/* `channel` is zeroed. Returns 0 or -errno; it must be closed either way. */
int nft_channel_open(struct nft_channel *channel, struct nft_state *state,
                     const struct netns *netns, int epoll_fd);
void nft_channel_close(struct nft_channel *channel);

/* Takes some notifications, and publishes what they change. Returns whether more are waiting. */
bool nft_channel_listen(struct nft_channel *channel);

/* Takes those of every transaction that Linux has begun to commit. Returns 0 or -errno. */
int nft_channel_catch_up(struct nft_channel *channel);

/* Dumps all of one NFT_MSG_GET* type. Returns 0, -EAGAIN if a change came meanwhile, or -errno. */
int nft_channel_dump(struct nft_channel *channel, unsigned type, netlink_reader *reader,
                     void *context);

/* Begins to read a set in the background, or ends the pass whose dump is done. */
void nft_channel_read_set(struct nft_channel *channel, struct nft_set *set);
void nft_channel_end_pass(struct nft_channel *channel);

/* Reads a fixed set at once, for struct draft_source. `context` is the channel. */
void nft_channel_read_fixed_set(void *context, struct nft_set *set);
