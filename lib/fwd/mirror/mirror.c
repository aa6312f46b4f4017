/* Gives each part its turn, and passes on what one has found to those that depend on it. */
#include "fwd/mirror/mirror_parts.h"

#include <errno.h>
#include <sys/epoll.h>
#include <unistd.h>

#include "fwd/linux/connections.h"

static int open_parts(struct mirror *mirror, const struct link_settings *settings,
                      struct link_client client)
{
	const struct interface_table *interfaces = &mirror->links.interfaces;
	struct neighbor_listener listener = {route_part_follow_neighbor, &mirror->routes};
	const struct netns *netns = mirror->netns;
	bool bypasses_firewall = settings->bypass & 1 << BYPASS_FIREWALL;
	int epoll_fd = mirror->epoll_fd = epoll_create1(EPOLL_CLOEXEC), result;

	if (epoll_fd < 0)
		return -errno;
	result = cause_part_open(&mirror->causes, netns, mirror->fib, settings->bpf_watcher,
	                         bypasses_firewall, epoll_fd);
	if (result == 0)
		result = link_part_open(&mirror->links, netns, mirror->fib, &mirror->causes.causes,
		                        settings, client, epoll_fd);
	if (result == 0)
		result = neighbor_part_open(&mirror->neighbors, netns, interfaces, listener,
		                            epoll_fd);
	if (result == 0)
		result = route_part_open(&mirror->routes, netns, mirror->fib, interfaces,
		                         &mirror->neighbors.table, epoll_fd);
	if (result == 0)
		result = rule_part_open(&mirror->rules, netns, interfaces, &mirror->routes,
		                        settings->bypass & 1 << BYPASS_RULES, epoll_fd);
	if (result == 0)
		result = nft_part_open(&mirror->nft, netns, mirror->fib, bypasses_firewall,
		                       epoll_fd);
	if (result == 0)
		result = conntrack_part_open(&mirror->conntrack, netns, mirror->fib, epoll_fd);
	if (result != 0)
		return result;
	result = netlink_open(&mirror->connections, netns, NETLINK_SOCK_DIAG);
	return result == -EPROTONOSUPPORT ? 0 : result;
}

struct mirror *mirror_create(const struct netns *netns, struct fib *fib,
                             const struct link_settings *settings, struct link_client client,
                             struct error *error)
{
	struct mirror *mirror = calloc(1, sizeof(*mirror));
	int result = -ENOMEM;

	if (mirror != NULL) {
		mirror->netns = netns;
		mirror->fib = fib;
		result = open_parts(mirror, settings, client);
	}
	if (result == 0)
		return mirror;
	mirror_destroy(mirror);
	error_format(
		error,
		"cannot follow Linux over netlink: %s\n  run fwd as root, on Linux 5.3 or later",
		strerror(-result));
	return NULL;
}

void mirror_destroy(struct mirror *mirror)
{
	if (mirror == NULL)
		return;
	netlink_close(&mirror->connections);
	conntrack_part_close(&mirror->conntrack);
	nft_part_close(&mirror->nft);
	rule_part_close(&mirror->rules);
	route_part_close(&mirror->routes);
	neighbor_part_close(&mirror->neighbors);
	link_part_close(&mirror->links);
	cause_part_close(&mirror->causes);
	if (mirror->epoll_fd >= 0)
		close(mirror->epoll_fd);
	free(mirror);
}

unsigned mirror_bypass(const struct mirror *mirror)
{
	return mirror->links.settings.bypass;
}

static int set_firewall_bypass(struct mirror *mirror, bool is_bypassed)
{
	int result;

	if (is_bypassed) {
		result = cause_part_bypass_firewall(&mirror->causes, true, mirror->epoll_fd);
		if (result == 0)
			nft_part_stop(&mirror->nft);
		return result;
	}
	result = nft_part_start(&mirror->nft, mirror->netns, mirror->fib, &mirror->links.interfaces,
	                        mirror->epoll_fd);
	return result ?: cause_part_bypass_firewall(&mirror->causes, false, mirror->epoll_fd);
}

int mirror_set_bypass(struct mirror *mirror, unsigned bypass, struct error *error)
{
	int result = (bypass ^ mirror_bypass(mirror)) & 1 << BYPASS_FIREWALL
	                     ? set_firewall_bypass(mirror, bypass & 1 << BYPASS_FIREWALL)
	                     : 0;

	if (result != 0)
		return error_set(
			error, -result,
			"cannot follow nftables over netlink: %s\n  reload again, or restart fwd",
			strerror(-result));
	mirror->rules.is_bypassed = bypass & 1 << BYPASS_RULES;
	rule_part_resync(&mirror->rules);
	mirror->links.settings.bypass = bypass;
	link_part_follow_causes(&mirror->links);
	return 0;
}

int mirror_fd(const struct mirror *mirror)
{
	return mirror->epoll_fd;
}

static void pass_on_ruleset(struct mirror *mirror)
{
	if (!mirror->nft.changed)
		return;
	cause_part_follow_ruleset(&mirror->causes, &mirror->nft.findings);
	conntrack_part_follow(&mirror->conntrack, mirror->nft.findings.needs);
	mirror->nft.changed = false;
}

static void pass_on_causes(struct mirror *mirror)
{
	if (mirror->causes.changed)
		link_part_follow_causes(&mirror->links);
	mirror->causes.changed = false;
}

static void pass_on_links(struct mirror *mirror)
{
	struct link_changes changes = mirror->links.changes;

	mirror->links.changes = (struct link_changes){0};
	if (changes.came_or_went)
		neighbor_part_resync(&mirror->neighbors);
	if (changes.any)
		route_part_follow_links(&mirror->routes, changes);
	rule_part_follow_links(&mirror->rules, changes);
	nft_part_follow_links(&mirror->nft, &mirror->links.interfaces, changes.any);
}

/* Returns whether the causes, which have had their step, need another. */
static bool pass_on_rules(struct mirror *mirror)
{
	rule_part_follow_tables(&mirror->rules);
	for (int family = 0; family < IP_FAMILIES; family++) {
		const struct rule_family *rules = &mirror->rules.families[family];

		cause_part_follow_rules(
			&mirror->causes, family,
			(struct rule_findings){rules->error,
		                               mirror->rules.is_bypassed && rules->is_custom});
	}
	return !cause_part_is_settled(&mirror->causes);
}

/* Returns whether the links, which have had their step, need another. */
static bool pass_on_memory(struct mirror *mirror)
{
	bool changed = false;

	for (int family = 0; family < IP_FAMILIES; family++)
		changed |= link_part_follow_memory(
			&mirror->links, family,
			mirror->routes.resync.families[family].is_untrusted);
	return changed;
}

static bool is_settled(const struct mirror *mirror)
{
	return cause_part_is_settled(&mirror->causes) && link_part_is_settled(&mirror->links) &&
	       neighbor_part_is_settled(&mirror->neighbors) &&
	       route_part_is_settled(&mirror->routes) && rule_part_is_settled(&mirror->rules) &&
	       nft_part_is_settled(&mirror->nft) && conntrack_part_is_settled(&mirror->conntrack);
}

enum mirror_progress mirror_work(struct mirror *mirror)
{
	bool is_busy = nft_part_step(&mirror->nft);

	pass_on_ruleset(mirror);
	is_busy |= cause_part_step(&mirror->causes);
	pass_on_causes(mirror);
	is_busy |= link_part_step(&mirror->links);
	pass_on_links(mirror);
	nft_part_acknowledge(&mirror->nft);
	is_busy |= rule_part_step(&mirror->rules);
	is_busy |= neighbor_part_step(&mirror->neighbors);
	if (route_part_step(&mirror->routes))
		is_busy = true;
	else if (route_part_is_settled(&mirror->routes))
		is_busy |= link_part_follow_routes(&mirror->links);
	is_busy |= pass_on_rules(mirror);
	is_busy |= pass_on_memory(mirror);
	conntrack_part_step(&mirror->conntrack);
	if (is_busy)
		return MIRROR_BUSY;
	return is_settled(mirror) ? MIRROR_IN_STEP : MIRROR_UNSURE;
}

static void work_until_done(struct mirror *mirror)
{
	while (mirror_work(mirror) == MIRROR_BUSY)
		reclaim_poll(&mirror->fib->reclaim);
}

void mirror_load(struct mirror *mirror)
{
	struct table *tables = mirror->fib->tables;

	for (int family = 0; family < IP_FAMILIES; family++)
		table_hold(&tables[family]);
	work_until_done(mirror);
	for (int family = 0; family < IP_FAMILIES; family++)
		mirror->routes.selection.starved[family] |= table_release(&tables[family]) != 0;
	/* Checks conntrack again: it takes the tables to tell the router's own connections. */
	cause_part_resync(&mirror->causes);
	work_until_done(mirror);
	conntrack_part_wait(&mirror->conntrack);
}

void mirror_poll(struct mirror *mirror)
{
	cause_part_poll(&mirror->causes);
	link_part_poll(&mirror->links);
	nft_part_poll(&mirror->nft);
}

/* A ticket has the low half of each of two parts' numbers. */
uint64_t mirror_request_poll(struct mirror *mirror)
{
	cause_part_resync(&mirror->causes);
	route_part_sync(&mirror->routes);
	conntrack_part_request_sync(&mirror->conntrack);
	return nft_part_request_sync(&mirror->nft) << 32 |
	       (uint32_t)link_part_request_round(&mirror->links);
}

bool mirror_has_polled(const struct mirror *mirror, uint64_t ticket)
{
	return (int32_t)(mirror->links.poller.finished - ticket) >= 0 &&
	       (int32_t)(mirror->nft.done.sync - (ticket >> 32)) >= 0;
}

void mirror_tick(struct mirror *mirror)
{
	cause_part_tick(&mirror->causes);
	link_part_tick(&mirror->links);
	route_part_tick(&mirror->routes); /* marks the neighbours that are in use */
	rule_part_tick(&mirror->rules);
	neighbor_part_tick(&mirror->neighbors);
	if (mirror->connections.socket != NULL)
		connections_refresh(&mirror->connections, mirror->fib);
}

struct mirror_stats mirror_stats(const struct mirror *mirror)
{
	const struct neighbor_table *neighbors = &mirror->neighbors.table;
	const struct route_tables *tables = &mirror->routes.selection.tables;
	struct mirror_stats stats = {
		.next_hops = nexthop_count(&mirror->fib->nexthops),
		.resyncs = mirror->routes.resync.completed,
	};

	for (int family = 0; family < IP_FAMILIES; family++) {
		stats.ip_rules[family] = mirror->rules.families[family].count_in_linux;
		stats.bypassed[family] = cause_text(&mirror->links.bypassed[family]);
		stats.bytes += table_bytes(fib_table(mirror->fib, family, TABLE_ID_LOCAL));
	}
	for (size_t at = 0; at < tables->sorted.count; at++) {
		const struct route_table *table = tables->sorted.items[at];
		const struct table *compiled = fib_table(mirror->fib, table->family, table->id);

		stats.routes[table->family] += table->rib.route_count;
		stats.bytes +=
			rib_bytes(&table->rib) + (compiled != NULL ? table_bytes(compiled) : 0);
	}
	for (size_t at = 0; at < neighbors->sorted.count; at++)
		stats.neighbors += neighbors->sorted.items[at]->resolved;
	return stats;
}
