/*
 * The mirror's part for nftables. ../mirror.h describes the entry points that all parts have.
 *
 * Its work is done on a thread of its own, so that no dump or compilation delays a route change.
 * All functions here are for the control thread, and none waits for that work. The thread starts
 * at the first poll, since it keeps the capabilities that it starts with. Until then a step does
 * the work itself.
 */
#pragma once

#include <pthread.h>

#include "fwd/mirror/link/interface_table.h"
#include "fwd/mirror/nft/follower.h"
#include "fwd/mirror/nft/watchdog.h"

struct nft_part {
	struct ruleset_findings findings;
	bool changed; /* the findings have; for the owner to clear */

	bool is_following; /* not with `bypass = firewall`, or on a kernel without netfilter */
	struct nft_requests done;
	uint64_t findings_serial, devices_ticket, loaded_by;
	struct nft_devices devices; /* as last handed over */
	bool are_devices_outdated;

	bool has_thread;
	pthread_t thread;
	int epoll_fd;           /* the thread's */
	int wake_fd, answer_fd; /* eventfds: to the thread, and from it */

	/* What the two threads leave for each other. Neither has the lock for more than a copy. */
	pthread_mutex_t lock;
	struct nft_mailbox {
		struct nft_requests requests, done;
		struct nft_devices devices;
		bool has_devices, is_closing;
		struct ruleset_findings findings;
		uint64_t findings_serial;
		struct firewall_status status;
	} mailbox;

	struct nft_follower follower;
	struct nft_watchdog watchdog;
};

int nft_part_open(struct nft_part *part, const struct netns *netns, struct fib *fib,
                  bool is_bypassed, int epoll_fd);
void nft_part_close(struct nft_part *part);
void nft_part_resync(struct nft_part *part);
bool nft_part_step(struct nft_part *part);
void nft_part_poll(struct nft_part *part);
bool nft_part_is_settled(const struct nft_part *part);

/*
 * These begin and end the following while workers run. After the start, all packets are punted
 * until the ruleset has been read. It returns 0, or -errno having changed nothing. The stop waits
 * for the thread's present step, and for the workers.
 */
int nft_part_start(struct nft_part *part, const struct netns *netns, struct fib *fib,
                   const struct interface_table *interfaces, int epoll_fd);
void nft_part_stop(struct nft_part *part);

/* The other parts have acted on `findings`. All packets are punted until then. */
void nft_part_acknowledge(struct nft_part *part);

/* At the end of each turn. `have_changed` may err towards true. */
void nft_part_follow_links(struct nft_part *part, const struct interface_table *interfaces,
                           bool have_changed);

/* They return the number that `done` reaches when the request has been served. */
uint64_t nft_part_request_sync(struct nft_part *part);
uint64_t nft_part_request_counts(struct nft_part *part);

/* As in ../firewall.h. */
const struct firewall_report *nft_part_report(const struct nft_part *part); /* for a reader */
struct firewall_counts nft_part_counts(const struct nft_part *part, uint32_t slot);
struct firewall_status nft_part_status(struct nft_part *part);
