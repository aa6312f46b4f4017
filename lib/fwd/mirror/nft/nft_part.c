#include "fwd/mirror/nft/nft_part.h"

#include <errno.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "fwd/base/clock.h"
#include "fwd/mirror/nft/counts.h"

/* A start waits so long for the ruleset. What is then still unread is punted until it has been. */
#define LOAD_TIME_MAX (10 * NANOSECONDS_PER_SECOND)

static int add_eventfd(int epoll_fd, int *fd)
{
	struct epoll_event event = {.events = EPOLLIN};

	*fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	return *fd >= 0 && epoll_ctl(epoll_fd, EPOLL_CTL_ADD, *fd, &event) == 0 ? 0 : -errno;
}

int nft_part_open(struct nft_part *part, const struct netns *netns, struct fib *fib,
                  bool is_bypassed, int epoll_fd)
{
	int result;

	part->lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
	if (is_bypassed)
		return 0;
	part->is_following = part->are_devices_outdated = true;
	part->wake_fd = part->answer_fd = -1;
	part->epoll_fd = epoll_create1(EPOLL_CLOEXEC);
	if (part->epoll_fd < 0)
		return -errno;
	result = add_eventfd(part->epoll_fd, &part->wake_fd)
	                 ?: add_eventfd(epoll_fd, &part->answer_fd)
	                 ?: nft_follower_open(&part->follower, netns, fib, part->epoll_fd)
 ?: nft_watchdog_open(&part->watchdog, netns, &part->follower.state.gate, part->wake_fd);
	if (result != -EPROTONOSUPPORT)
		return result;
	nft_part_stop(part);
	return 0;
}

static void close_if_open(int fd)
{
	if (fd >= 0)
		close(fd);
}

static void end_threads(struct nft_part *part)
{
	nft_watchdog_close(&part->watchdog);
	if (part->has_thread) {
		pthread_mutex_lock(&part->lock);
		part->mailbox.is_closing = true;
		pthread_mutex_unlock(&part->lock);
		eventfd_write(part->wake_fd, 1);
		pthread_join(part->thread, NULL);
	}
	part->has_thread = false;
}

void nft_part_close(struct nft_part *part)
{
	if (!part->is_following)
		return;
	end_threads(part);
	nft_follower_close(&part->follower);
	close_if_open(part->wake_fd);
	close_if_open(part->answer_fd);
	close_if_open(part->epoll_fd);
	free(part->devices.all.items);
	free(part->mailbox.devices.all.items);
	part->is_following = false;
}

/* Keeps the tickets, and the numbers by which workers and captures tell firewalls apart. */
static void clear(struct nft_part *part)
{
	const struct nft_requests requests = {.sync = part->mailbox.requests.sync,
	                                      .counts = part->mailbox.requests.counts};
	const uint64_t firewalls = part->follower.state.firewalls,
		       compilations = part->follower.state.compilations;

	memset(part, 0, sizeof(*part));
	part->lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
	part->done = part->mailbox.requests = requests;
	part->follower.state.firewalls = firewalls;
	part->follower.state.compilations = part->mailbox.status.compilations = compilations;
	part->changed = true;
}

void nft_part_stop(struct nft_part *part)
{
	struct fib *fib = part->follower.state.fib;

	if (part->is_following && fib != NULL) {
		end_threads(part);
		fib->firewall = NULL;
		reclaim_wait(&fib->reclaim);
	}
	nft_part_close(part);
	clear(part);
}

int nft_part_start(struct nft_part *part, const struct netns *netns, struct fib *fib,
                   const struct interface_table *interfaces, int epoll_fd)
{
	int result = nft_part_open(part, netns, fib, false, epoll_fd);

	if (result != 0) {
		nft_part_stop(part);
		return result;
	}
	nft_part_follow_links(part, interfaces, true);
	nft_part_poll(part);
	return 0;
}

/* Takes one step of the follower. Returns as that does, or -1 if the part is being closed. */
static int work(struct nft_part *part)
{
	struct nft_follower *follower = &part->follower;
	struct nft_mailbox *mailbox = &part->mailbox, taken;
	bool has_answer;
	int pause;

	eventfd_read(part->wake_fd, &(eventfd_t){0});
	pthread_mutex_lock(&part->lock);
	taken = *mailbox;
	mailbox->devices = (struct nft_devices){0};
	mailbox->has_devices = false;
	pthread_mutex_unlock(&part->lock);
	if (taken.has_devices)
		nft_follower_set_devices(follower, taken.devices);
	if (taken.is_closing)
		return -1;
	pause = nft_follower_step(follower, taken.requests);
	has_answer = memcmp(&taken.done, &follower->done, sizeof(taken.done)) != 0 ||
	             taken.findings_serial != follower->state.findings_serial;
	pthread_mutex_lock(&part->lock);
	mailbox->done = follower->done;
	mailbox->findings = follower->state.findings;
	mailbox->findings_serial = follower->state.findings_serial;
	mailbox->status = follower->status;
	pthread_mutex_unlock(&part->lock);
	if (has_answer)
		eventfd_write(part->answer_fd, 1);
	return pause;
}

static void *run(void *context)
{
	struct nft_part *part = context;
	int pause;

	while ((pause = work(part)) >= 0) {
		if (pause > 0)
			epoll_wait(part->epoll_fd, &(struct epoll_event){0}, 1, pause);
	}
	return NULL;
}

void nft_part_poll(struct nft_part *part)
{
	if (part->is_following && !part->has_thread &&
	    pthread_create(&part->thread, NULL, run, part) == 0) {
		pthread_setname_np(part->thread, "fwd-nftables");
		part->has_thread = true;
	}
	if (part->is_following && part->has_thread)
		nft_watchdog_start(&part->watchdog, part->thread);
}

/* Returns whether there is more of it. The interfaces come first, as chains may name them. */
static bool work_without_thread(struct nft_part *part)
{
	if (part->devices_ticket == 0)
		return true;
	part->loaded_by = part->loaded_by ?: clock_now() + LOAD_TIME_MAX;
	return (work(part) == 0 || part->follower.state.findings_serial != part->findings_serial) &&
	       clock_now() < part->loaded_by;
}

bool nft_part_step(struct nft_part *part)
{
	bool is_busy = part->is_following && !part->has_thread && work_without_thread(part);

	if (!part->is_following || eventfd_read(part->answer_fd, &(eventfd_t){0}) != 0)
		return is_busy;
	pthread_mutex_lock(&part->lock);
	part->done = part->mailbox.done;
	part->changed |= part->findings_serial != part->mailbox.findings_serial;
	part->findings_serial = part->mailbox.findings_serial;
	part->findings = part->mailbox.findings;
	pthread_mutex_unlock(&part->lock);
	return is_busy;
}

/* Only this thread writes the requests, so it may read them without the lock. */
static uint64_t request(struct nft_part *part, uint64_t *number, uint64_t value)
{
	pthread_mutex_lock(&part->lock);
	*number = value;
	pthread_mutex_unlock(&part->lock);
	if (part->is_following)
		eventfd_write(part->wake_fd, 1);
	else
		part->done = part->mailbox.requests;
	return value;
}

void nft_part_resync(struct nft_part *part)
{
	request(part, &part->mailbox.requests.resync, part->mailbox.requests.resync + 1);
}

uint64_t nft_part_request_sync(struct nft_part *part)
{
	return request(part, &part->mailbox.requests.sync, part->mailbox.requests.sync + 1);
}

uint64_t nft_part_request_counts(struct nft_part *part)
{
	return request(part, &part->mailbox.requests.counts, part->mailbox.requests.counts + 1);
}

void nft_part_acknowledge(struct nft_part *part)
{
	if (part->mailbox.requests.acknowledged_findings != part->findings_serial)
		request(part, &part->mailbox.requests.acknowledged_findings, part->findings_serial);
}

bool nft_part_is_settled(const struct nft_part *part)
{
	return !part->is_following ||
	       (!part->are_devices_outdated && part->done.sync >= part->devices_ticket);
}

static bool list_devices(const struct interface_table *interfaces, struct nft_devices *devices)
{
	for (size_t i = 0; i < interfaces->count; i++) {
		struct nft_device device = {.ifindex = interfaces->sorted[i].link.ifindex};

		memcpy(device.name, interfaces->sorted[i].link.name, sizeof(device.name));
		if (!array_push(&devices->all, device))
			return false;
	}
	return true;
}

static bool same_devices(const struct nft_devices *a, const struct nft_devices *b)
{
	return a->all.count == b->all.count &&
	       (a->all.count == 0 ||
	        memcmp(a->all.items, b->all.items, a->all.count * sizeof(*a->all.items)) == 0);
}

static void swap_devices(struct nft_devices *a, struct nft_devices *b)
{
	struct nft_devices former = *a;

	*a = *b;
	*b = former;
}

void nft_part_follow_links(struct nft_part *part, const struct interface_table *interfaces,
                           bool have_changed)
{
	struct nft_devices kept = {0}, sent = {0};

	if (!part->is_following || (!have_changed && !part->are_devices_outdated))
		return;
	part->are_devices_outdated =
		!list_devices(interfaces, &kept) || !list_devices(interfaces, &sent);
	if (!part->are_devices_outdated &&
	    (part->devices_ticket == 0 || !same_devices(&kept, &part->devices))) {
		swap_devices(&part->devices, &kept);
		pthread_mutex_lock(&part->lock);
		swap_devices(&part->mailbox.devices, &sent);
		part->mailbox.has_devices = true;
		pthread_mutex_unlock(&part->lock);
		part->devices_ticket = nft_part_request_sync(part);
	}
	free(kept.all.items);
	free(sent.all.items);
}

const struct firewall_report *nft_part_report(const struct nft_part *part)
{
	static const struct firewall_report none;

	return part->is_following ? part->follower.state.report : &none;
}

struct firewall_counts nft_part_counts(const struct nft_part *part, uint32_t slot)
{
	return part->is_following && slot < RULE_SLOTS
	               ? counts_of(&part->follower.state.catalog, slot)
	               : (struct firewall_counts){0};
}

struct firewall_status nft_part_status(struct nft_part *part)
{
	struct firewall_status status;

	pthread_mutex_lock(&part->lock);
	status = part->mailbox.status;
	pthread_mutex_unlock(&part->lock);
	for (int family = 0; family < IP_FAMILIES; family++)
		status.gaps[family] = part->follower.state.gate.gaps[family];
	return status;
}
