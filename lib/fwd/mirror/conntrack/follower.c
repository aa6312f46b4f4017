#include "fwd/mirror/conntrack/follower.h"

#include <errno.h>
#include <linux/netfilter/nfnetlink.h>
#include <linux/rtnetlink.h>

#include "fwd/base/clock.h"
#include "fwd/base/log.h"
#include "fwd/linux/sysctl.h"

#define PASS_PERIOD (250 * NANOSECONDS_PER_MILLISECOND)
#define PASS_PERIOD_MAX NANOSECONDS_PER_SECOND
#define PASS_PERIOD_PER_ENTRY UINT64_C(1000) /* so a pass takes a small share of the CPU */
#define REFILL_PERIOD (2 * NANOSECONDS_PER_SECOND)

#define EVENTS_SYSCTL "netfilter/nf_conntrack_events"

enum {
	VISITS_PER_TURN = 8192,
	REQUESTS_PER_TURN = 128, /* each may come back as an event, and a turn takes 512 of those */
};

void follower_init(struct conntrack_follower *follower, const struct netns *netns, struct fib *fib,
                   int epoll_fd)
{
	follower->entries.settings.max_flows = MAX_FLOWS_DEFAULT;
	follower->entries.timeouts = conntrack_timeouts_default();
	follower->entries.netns = netns;
	follower->entries.local_ports = &fib->local_ports;
	follower->entries.recent_tuples = fib->recent_tuples;
	follower->fib = fib;
	follower->reclaim.readers = fib->reclaim.readers;
	follower->epoll_fd = epoll_fd;
	follower->dumping = -1;
}

/*
 * With the default of 2, Linux sends events only for the entries that it made while somebody
 * listened. It also forgets fwd when a listener in any other namespace leaves.
 */
static void turn_events_on(const struct netns *netns)
{
	int result;

	if (sysctl_read(netns, EVENTS_SYSCTL, 1) == 1)
		return;
	result = sysctl_write(netns, EVENTS_SYSCTL, 1);
	if (result == 0)
		log_info("set net/" EVENTS_SYSCTL " = 1");
	else
		log_warning("cannot have conntrack announce every connection, so some may stay in "
		            "Linux: %s\n  set the sysctl net.netfilter.nf_conntrack_events to 1",
		            strerror(-result));
}

static int open_sockets(struct conntrack_follower *follower)
{
	static const int events[] = {NFNLGRP_CONNTRACK_NEW, NFNLGRP_CONNTRACK_UPDATE,
	                             NFNLGRP_CONNTRACK_DESTROY, 0};
	static const int addresses[] = {RTNLGRP_IPV4_IFADDR, RTNLGRP_IPV6_IFADDR, 0}, none[] = {0};
	const struct netns *netns = follower->entries.netns;
	const int epoll_fd = follower->epoll_fd;
	int result =
		subscription_open(&follower->events, netns, NETLINK_NETFILTER, events, epoll_fd);

	if (result == 0)
		result = netlink_listen(&follower->requests, netns, NETLINK_NETFILTER, none,
		                        epoll_fd);
	if (result == 0)
		result = netlink_listen(&follower->address_changes, netns, NETLINK_ROUTE, addresses,
		                        epoll_fd);
	if (result == 0)
		result = netlink_open(&follower->address_requests, netns, NETLINK_ROUTE);
	if (result != 0)
		return result;
	follower->entries.requester = mnl_socket_get_portid(follower->requests.socket);
	follower->entries.addresses.is_outdated = true;
	turn_events_on(netns);
	conntrack_timeouts_read(&follower->entries.timeouts, netns);
	return 0;
}

/* Each dump has a socket of its own, as closing that is the only way to end one early. */
static void end_dump(struct conntrack_follower *follower)
{
	netlink_close(&follower->dump);
	follower->dumping = -1;
}

static void release_all(struct conntrack_follower *follower)
{
	struct entry_mirror *entries = &follower->entries;

	netlink_close(&follower->events.netlink);
	netlink_close(&follower->requests);
	netlink_close(&follower->address_changes);
	netlink_close(&follower->address_requests);
	free(entries->requests.items);
	free(entries->addresses.sorted.items);
	free(follower->reclaim.open.items);
	free(follower->reclaim.sealed.items);
	memset(&entries->requests, 0, sizeof(entries->requests));
	entries->addresses = (struct own_addresses){0};
	follower->reclaim = (struct reclaim){.readers = follower->reclaim.readers};
}

static void drop_family(struct conntrack_follower *follower, enum ip_family family)
{
	struct flow_table *table = follower->entries.tables[family];

	follower->fib->flows[family] = NULL;
	for (uint32_t number = 1; number < table->carved; number++) {
		if (flow_table_has_entry(table, number))
			entries_remove(&follower->entries, table, number);
		if (number % VISITS_PER_TURN == 0)
			reclaim_poll(&follower->reclaim);
	}
	reclaim_wait(&follower->reclaim);
	flow_table_destroy(table);
	follower->entries.tables[family] = NULL;
	follower->entries.lacks[family] = false;
	follower->families &= ~(1u << family);
	follower->undumped &= ~(1u << family);
	if (follower->dumping == (int)family)
		end_dump(follower);
}

static int take_family(struct conntrack_follower *follower, enum ip_family family)
{
	struct flow_table *table =
		flow_table_create(family, follower->entries.settings.max_flows, &follower->reclaim);

	if (table == NULL)
		return -ENOMEM;
	follower->fib->flows[family] = follower->entries.tables[family] = table;
	follower->families |= 1u << family;
	follower->undumped |= 1u << family;
	return 0;
}

int follower_choose(struct conntrack_follower *follower, unsigned families)
{
	int result = families != 0 && follower->families == 0 ? open_sockets(follower) : 0;

	for (int family = 0; result == 0 && family < IP_FAMILIES; family++) {
		if ((families & ~follower->families) >> family & 1)
			result = take_family(follower, family);
	}
	for (int family = 0; family < IP_FAMILIES; family++) {
		if ((follower->families & ~(result == 0 ? families : 0)) >> family & 1)
			drop_family(follower, family);
	}
	if (follower->families == 0)
		release_all(follower);
	return result;
}

static void follow_event(const struct nlmsghdr *message, void *entries)
{
	struct conntrack_entry found;

	if (conntrack_read(message, &found))
		entries_follow(entries, &found, SOURCE_EVENT);
}

static void follow_dumped(const struct nlmsghdr *message, void *entries)
{
	struct conntrack_entry found;

	if (conntrack_read(message, &found))
		entries_follow(entries, &found, SOURCE_DUMP);
}

static void resync(struct conntrack_follower *follower)
{
	follower->events.held_bytes = 0;
	entries_distrust(&follower->entries);
	end_dump(follower);
	follower->undumped = follower->families;
	counter_add(&follower->resyncs, 1);
	follower->pass.is_urgent = true;
	follower_begin_sync(follower);
}

/* Looks for the entries that were refused, once a tenth of the room is free again. */
static void consider_refill(struct conntrack_follower *follower, uint64_t now)
{
	const struct entry_mirror *entries = &follower->entries;
	const uint32_t limit = entries->settings.max_flows;

	if (now < follower->refill_due || entries_count(entries) >= limit - limit / 10)
		return;
	for (int family = 0; family < IP_FAMILIES; family++) {
		if (entries->lacks[family]) {
			follower->undumped |= 1u << family;
			follower->refill_due = now + REFILL_PERIOD +
			                       entries_count(entries) * 10 * PASS_PERIOD_PER_ENTRY;
		}
	}
}

/* What a dump shows may have ended since, but stays shut until its probe has been answered. */
static int step_dump(struct conntrack_follower *follower)
{
	int result = 0;

	if (follower->pass.is_urgent)
		return 0;
	if (follower->dumping < 0 && follower->undumped != 0) {
		follower->dumping = __builtin_ctz(follower->undumped);
		follower->undumped &= follower->undumped - 1;
		follower->entries.lacks[follower->dumping] = false;
		result = netlink_open(&follower->dump, follower->entries.netns, NETLINK_NETFILTER)
		                 ?: conntrack_begin_dump(&follower->dump, follower->dumping);
	}
	if (result != 0 || follower->dumping < 0)
		return result;
	result = netlink_read(&follower->dump, follow_dumped, &follower->entries);
	if (result == 0)
		end_dump(follower);
	return result > 0 || result == -EAGAIN ? 0 : result;
}

static void begin_pass(struct conntrack_follower *follower, uint64_t now, bool is_thorough)
{
	struct entry_mirror *entries = &follower->entries;
	const uint64_t wanted = entries_count(entries) * PASS_PERIOD_PER_ENTRY;
	const uint64_t period =
		wanted < PASS_PERIOD ? PASS_PERIOD : RTE_MIN(wanted, PASS_PERIOD_MAX);

	entries->pass_ticks = period * FLOW_TICKS_PER_SECOND / NANOSECONDS_PER_SECOND + 1;
	follower->pass = (struct upkeep_pass){.is_running = true,
	                                      .is_thorough = is_thorough,
	                                      .is_urgent = follower->pass.is_urgent,
	                                      .due = now + period};
	if (now - entries->timeouts.read_at >= NANOSECONDS_PER_SECOND)
		conntrack_timeouts_read(&entries->timeouts, entries->netns);
}

static void step_pass(struct conntrack_follower *follower)
{
	struct entry_mirror *entries = &follower->entries;
	struct upkeep_pass *pass = &follower->pass;
	const size_t enough = entries->requests.count + REQUESTS_PER_TURN;
	const unsigned skipped = GATE_GONE | (pass->is_urgent ? GATE_LINUX : 0);

	for (int visits = 0;
	     pass->is_running && visits < VISITS_PER_TURN && entries->requests.count < enough;
	     visits++) {
		const struct flow_table *table = entries->tables[pass->family];

		if (table == NULL || ++pass->next >= table->carved) {
			pass->next = 0;
			pass->is_running = ++pass->family < IP_FAMILIES;
		} else if (!(flow_of_entry(table, pass->next, FLOW_ORIGINAL)->gate & skipped)) {
			upkeep_visit(entries, table, pass->next, pass->is_thorough);
		}
	}
	if (pass->is_urgent && !pass->is_running) {
		pass->is_urgent = false;
		begin_pass(follower, clock_now(), true);
	}
}

void follower_begin_sync(struct conntrack_follower *follower)
{
	follower->drains = 0;
	follower->refill_due = 0;
	if (follower->families != 0)
		conntrack_timeouts_read(&follower->entries.timeouts, follower->entries.netns);
	if (follower->entries.unannounced > 0 || follower->entries.inherited > 0 ||
	    follower->pass.is_urgent)
		begin_pass(follower, clock_now(), true);
}

static int milliseconds_to_wait(struct conntrack_follower *follower, uint64_t now)
{
	const bool is_reclaiming = reclaim_poll(&follower->reclaim);

	if (follower->drains < 2 || follower->pass.is_running || now >= follower->pass.due)
		return 0;
	return is_reclaiming ? 1
	                     : (int)((follower->pass.due - now) / NANOSECONDS_PER_MILLISECOND) + 1;
}

int follower_turn(struct conntrack_follower *follower)
{
	struct entry_mirror *entries = &follower->entries;
	const uint64_t now = clock_now();
	const enum backlog backlog = subscription_fetch(&follower->events);
	int result = own_addresses_update(&entries->addresses, &follower->address_changes,
	                                  &follower->address_requests);
	bool is_busy;

	if (result != 0)
		return result;
	entries->now = flow_clock();
	follower->had_events = backlog != BACKLOG_EMPTY;
	if (backlog == BACKLOG_LOST)
		resync(follower);
	subscription_deliver(&follower->events, follow_event, entries);
	consider_refill(follower, now);
	if (!follower->pass.is_running && now >= follower->pass.due)
		begin_pass(follower, now, false);
	is_busy = backlog == BACKLOG_REMAINS || follower->dumping >= 0 || follower->undumped != 0 ||
	          (follower->pass.is_running && follower->pass.is_thorough);
	follower->drains = is_busy ? 0 : RTE_MIN(follower->drains + 1, 2u);
	step_pass(follower);
	return step_dump(follower) ?: requests_send(entries, &follower->requests)
	                                      ?: milliseconds_to_wait(follower, now);
}
