#include "fwd/mirror/nft/watchdog.h"

#include <errno.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "fwd/mirror/nft/channel.h"
#include "fwd/mirror/nft/conntrack_use.h"

enum {
	DATAGRAMS_PER_TURN = 256,
	WAITING_MILLISECONDS = 1,
};

static void want(struct nft_watch *watch, uint32_t id)
{
	if (!watch->has_news)
		watch->wanted.shown = watch->gate->shown;
	if (watch->changes_rules)
		watch->wanted.shown = id;
	watch->wanted.begun = id;
	watch->has_news = true;
}

/* A set concerns no packet by itself, but only through the rules that use it. */
static bool is_about_elements(unsigned type)
{
	return type == NFT_MSG_NEWSETELEM || type == NFT_MSG_DELSETELEM || type == NFT_MSG_NEWSET ||
	       type == NFT_MSG_DELSET;
}

void nft_watch_hear(const struct nlmsghdr *message, void *context)
{
	const unsigned type = nft_message_type(message);
	struct nft_watch *watch = context;
	bool turns_conntrack_on;

	if (type == NFT_MSG_NEWGEN) {
		watch->generation_id = nft_u32(nft_message_attributes(message).of[NFTA_GEN_ID], 0);
		if (watch->changes_rules || watch->changes_elements)
			want(watch, watch->generation_id);
		watch->changes_rules = watch->changes_elements = false;
		return;
	}
	if (watch->changes_rules || nft_is_outside_transaction(message))
		return;
	turns_conntrack_on = conntrack_use_family(message) != NFPROTO_UNSPEC;
	if (!turns_conntrack_on && !nft_family_is_followed(nft_message_family(message)))
		return;
	watch->changes_elements = true;
	watch->changes_rules = turns_conntrack_on || !is_about_elements(type);
	want(watch, watch->generation_id + 1);
}

bool nft_watch_judge(struct nft_watch *watch, struct watchdog_time now)
{
	if (watch->is_waiting && !nft_gate_has_reached(watch->gate, watch->awaited)) {
		if (now.work - watch->since.work < GRACE_OF_WORK &&
		    now.wall - watch->since.wall < GRACE)
			return false;
		/* To open it, the thread has to take in the later news as well. */
		if (nft_gate_close(watch->gate, &watch->awaited)) {
			watch->is_waiting = watch->has_news = false;
			return true;
		}
	}
	watch->is_waiting = watch->has_news && !nft_gate_has_reached(watch->gate, watch->wanted);
	watch->has_news = false;
	watch->awaited = watch->wanted;
	watch->since = now;
	return false;
}

static struct watchdog_time time_now(const struct nft_watchdog *watchdog)
{
	struct timespec work = {0};

	clock_gettime(watchdog->work_clock, &work);
	return (struct watchdog_time){clock_now(),
	                              work.tv_sec * NANOSECONDS_PER_SECOND + work.tv_nsec};
}

/* Returns false if notifications were lost. */
static bool hear_some(struct nft_watchdog *watchdog)
{
	int result = 0;

	for (unsigned count = 0; result >= 0 && count < DATAGRAMS_PER_TURN; count++)
		result = netlink_read(&watchdog->notifications, nft_watch_hear, &watchdog->watch);
	if (result >= 0 || result == -EAGAIN)
		return true;
	netlink_discard(&watchdog->notifications);
	return false;
}

static void *run(void *context)
{
	struct nft_watchdog *watchdog = context;
	struct nft_watch *watch = &watchdog->watch;

	while (eventfd_read(watchdog->stop_fd, &(eventfd_t){0}) != 0) {
		if (hear_some(watchdog) ? nft_watch_judge(watch, time_now(watchdog))
		                        : nft_gate_close(watch->gate, NULL))
			eventfd_write(watchdog->wake_fd, 1);
		epoll_wait(watchdog->epoll_fd, &(struct epoll_event){0}, 1,
		           watch->is_waiting ? WAITING_MILLISECONDS : -1);
	}
	return NULL;
}

int nft_watchdog_open(struct nft_watchdog *watchdog, const struct netns *netns,
                      struct nft_gate *gate, int wake_fd)
{
	static const int groups[] = {NFNLGRP_NFTABLES, 0};
	struct epoll_event event = {.events = EPOLLIN};
	int result;

	watchdog->is_open = true;
	watchdog->watch.gate = gate;
	watchdog->wake_fd = wake_fd;
	watchdog->stop_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	watchdog->epoll_fd = epoll_create1(EPOLL_CLOEXEC);
	if (watchdog->stop_fd < 0 || watchdog->epoll_fd < 0 ||
	    epoll_ctl(watchdog->epoll_fd, EPOLL_CTL_ADD, watchdog->stop_fd, &event) != 0)
		return -errno;
	result = netlink_listen(&watchdog->notifications, netns, NETLINK_NETFILTER, groups,
	                        watchdog->epoll_fd);
	if (result == 0)
		nft_enlarge_queue(&watchdog->notifications);
	return result;
}

void nft_watchdog_start(struct nft_watchdog *watchdog, pthread_t watched)
{
	if (watchdog->has_thread || pthread_getcpuclockid(watched, &watchdog->work_clock) != 0)
		return;
	watchdog->watch.generation_id = watchdog->watch.gate->shown;
	watchdog->has_thread = pthread_create(&watchdog->thread, NULL, run, watchdog) == 0;
	if (watchdog->has_thread)
		pthread_setname_np(watchdog->thread, "fwd-nft-watch");
}

void nft_watchdog_close(struct nft_watchdog *watchdog)
{
	if (!watchdog->is_open)
		return;
	if (watchdog->has_thread) {
		eventfd_write(watchdog->stop_fd, 1);
		pthread_join(watchdog->thread, NULL);
	}
	netlink_close(&watchdog->notifications);
	if (watchdog->stop_fd >= 0)
		close(watchdog->stop_fd);
	if (watchdog->epoll_fd >= 0)
		close(watchdog->epoll_fd);
	watchdog->is_open = watchdog->has_thread = false;
}
