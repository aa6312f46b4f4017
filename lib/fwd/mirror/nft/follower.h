/* The work of the nftables thread: what to ask Linux for, and when. */
#pragma once

#include "fwd/mirror/nft/channel.h"

/* What the control thread asks for. Each number only rises. */
struct nft_requests {
	uint64_t sync;   /* all that Linux has committed is in force, or has failed */
	uint64_t counts; /* Linux's counters are read */
	uint64_t resync, acknowledged_findings;
};

struct nft_follower {
	struct nft_requests done;
	struct firewall_status status;

	struct nft_state state;
	struct nft_channel channel;
	struct nft_devices devices;
	bool may_read_later_fragments;

	struct cause logged_refusal;
	uint64_t caught_up_sync;
	uint64_t failed_changes, retry_at, retry_pause; /* after a failure */
	uint64_t counts_due, owners_due, ranked_at, ticks;
};

/* `follower` is zeroed. Returns 0 or -errno; it must be closed either way. */
int nft_follower_open(struct nft_follower *follower, const struct netns *netns, struct fib *fib,
                      int epoll_fd);
void nft_follower_close(struct nft_follower *follower);

/* Takes over the array. */
void nft_follower_set_devices(struct nft_follower *follower, struct nft_devices devices);

/* Returns the milliseconds after which it needs another step, if nothing wakes it earlier. */
int nft_follower_step(struct nft_follower *follower, struct nft_requests requests);
