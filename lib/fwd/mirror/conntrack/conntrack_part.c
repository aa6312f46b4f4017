#include "fwd/mirror/conntrack/conntrack_part.h"

#include <errno.h>
#include <poll.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "fwd/base/clock.h"
#include "fwd/base/log.h"
#include "fwd/linux/priority.h"

enum {
	RETRY_MILLISECONDS = 1000,

	/* So many turns with events, each within a millisecond of the last, make a stream. */
	STREAM_TURNS = 16,
	GATHER_MICROSECONDS = 250,
};

static void publish_state(struct conntrack_part *part, int failure)
{
	const struct entry_mirror *entries = &part->follower.entries;
	bool is_full = false;
	size_t bytes = 0;

	for (int family = 0; family < IP_FAMILIES; family++) {
		is_full |= entries->lacks[family];
		if (entries->tables[family] != NULL)
			bytes += flow_table_bytes(entries->tables[family]);
	}
	if (failure != 0 && failure != part->failure)
		log_warning("cannot follow conntrack, so connections go through Linux: %s",
		            strerror(-failure));
	/* While a dump looks for the refused, it is not known whether they all fit. */
	if (part->follower.dumping < 0) {
		if (is_full && !part->is_full)
			log_warning(
				"the flow table is full, so further connections go through Linux\n  %s",
				entries->lacks_memory ? "raise the limit on memory"
						      : "raise max_flows under [fwd]");
		part->lacks_memory = entries->lacks_memory;
		part->is_full = is_full;
		part->failure = failure;
	}
	part->bytes = bytes;
	part->followed = part->follower.families;
}

/* Returns the milliseconds to wait, -1 for no end. */
static int take_turn(struct conntrack_part *part, uint64_t *begun)
{
	struct conntrack_follower *follower = &part->follower;
	const uint64_t asked = part->asked;
	const unsigned families = part->families, muted = part->muted, timed = part->timed;
	int result = families != follower->families ? follower_choose(follower, families) : 0;

	entries_mute(&follower->entries, muted);
	follower->entries.timed |= timed;
	if (*begun != asked)
		follower_begin_sync(follower);
	*begun = asked;
	if (follower->families != 0)
		result = follower_turn(follower);
	if (result < 0)
		follower_choose(follower, 0);
	publish_state(part, RTE_MIN(result, 0));
	if (part->served != asked && (follower->families == 0 || follower->drains >= 2)) {
		/* Only now have all entries been heard of that were made under a rule which has
		 * gone. */
		follower->entries.muted = muted;
		follower->entries.timed = timed;
		part->served = asked;
		eventfd_write(part->served_fd, 1);
	}
	if (result < 0)
		return RETRY_MILLISECONDS;
	return follower->families != 0 ? result : -1;
}

struct event_stream {
	unsigned turns;
	uint64_t last_at;
};

/* In a stream, lets events gather between turns: waking for each costs more than applying it. */
static void gather_events(struct event_stream *stream)
{
	const uint64_t now = clock_now();

	if (now - stream->last_at > NANOSECONDS_PER_MILLISECOND)
		stream->turns = 0;
	stream->last_at = now;
	if (stream->turns < STREAM_TURNS)
		stream->turns++;
	else
		usleep(GATHER_MICROSECONDS);
}

static void *run(void *argument)
{
	struct conntrack_part *part = argument;
	struct event_stream stream = {0};
	uint64_t begun = 0;
	int timeout = -1;

	priority_raise(NICENESS_CONTROL);
	for (;;) {
		struct epoll_event events[4];
		int count = epoll_wait(part->epoll_fd, events, RTE_DIM(events), timeout);

		for (int i = 0; i < count; i++) {
			if (events[i].data.ptr == part)
				eventfd_read(part->wake_fd, &(eventfd_t){0});
		}
		if (part->is_stopping)
			return NULL;
		timeout = take_turn(part, &begun);
		if (timeout > 0 && part->follower.had_events)
			gather_events(&stream);
	}
}

int conntrack_part_open(struct conntrack_part *part, const struct netns *netns, struct fib *fib,
                        int epoll_fd)
{
	struct epoll_event wake = {EPOLLIN, {.ptr = part}}, served = {.events = EPOLLIN};
	int result;

	part->is_open = true;
	part->wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	part->served_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	part->epoll_fd = epoll_create1(EPOLL_CLOEXEC);
	follower_init(&part->follower, netns, fib, part->epoll_fd);
	if (part->wake_fd < 0 || part->served_fd < 0 || part->epoll_fd < 0 ||
	    epoll_ctl(part->epoll_fd, EPOLL_CTL_ADD, part->wake_fd, &wake) != 0 ||
	    epoll_ctl(epoll_fd, EPOLL_CTL_ADD, part->served_fd, &served) != 0)
		return -errno;
	/* It starts now, while fwd may still raise a thread's priority. */
	result = pthread_create(&part->thread, NULL, run, part);
	part->has_thread = result == 0;
	if (part->has_thread)
		pthread_setname_np(part->thread, "fwd-conntrack");
	return -result;
}

void conntrack_part_stop(struct conntrack_part *part)
{
	if (!part->has_thread)
		return;
	part->is_stopping = true;
	eventfd_write(part->wake_fd, 1);
	pthread_join(part->thread, NULL);
	part->has_thread = false;
	part->follower.entries.settings.steer = NULL;
}

void conntrack_part_close(struct conntrack_part *part)
{
	const int fds[] = {part->wake_fd, part->served_fd, part->epoll_fd};

	if (!part->is_open)
		return;
	conntrack_part_stop(part);
	follower_choose(&part->follower, 0);
	for (size_t i = 0; i < RTE_DIM(fds); i++) {
		if (fds[i] >= 0)
			close(fds[i]);
	}
}

void conntrack_part_configure(struct conntrack_part *part, struct conntrack_settings settings)
{
	part->follower.entries.settings = settings;
}

void conntrack_part_step(struct conntrack_part *part)
{
	if (part->asked != 0)
		eventfd_read(part->served_fd, &(eventfd_t){0});
}

bool conntrack_part_is_settled(const struct conntrack_part *part)
{
	return part->served == part->asked;
}

static void ask(struct conntrack_part *part)
{
	part->asked++;
	eventfd_write(part->wake_fd, 1);
}

void conntrack_part_follow(struct conntrack_part *part,
                           const struct conntrack_needs needs[IP_FAMILIES])
{
	unsigned families = 0, muted = 0, timed = 0;

	for (int family = 0; family < IP_FAMILIES; family++) {
		families |= needs[family].tracks << family;
		muted |= needs[family].hides_deletions << family;
		timed |= needs[family].sets_timeouts << family;
	}
	if (part->families == families && part->muted == muted && part->timed == timed)
		return;
	part->muted = muted;
	part->timed = timed;
	part->families = families;
	ask(part);
}

void conntrack_part_request_sync(struct conntrack_part *part)
{
	if (part->families != 0)
		ask(part);
}

void conntrack_part_wait(struct conntrack_part *part)
{
	while (!conntrack_part_is_settled(part)) {
		poll(&(struct pollfd){.fd = part->served_fd, .events = POLLIN}, 1, -1);
		conntrack_part_step(part);
	}
}
