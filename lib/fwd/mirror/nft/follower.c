#include "fwd/mirror/nft/follower.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/utsname.h>

#include "fwd/base/clock.h"
#include "fwd/base/log.h"
#include "fwd/mirror/nft/counts.h"
#include "fwd/mirror/nft/definition.h"

enum {
	TICK_MILLISECONDS = 1000,
	OWNERS_MILLISECONDS = 35,
	RECLAIM_MILLISECONDS = 5,
	TICKS_PER_EXPIRY = 5, /* at which sets shed what has expired */
	COUNTS_DUTY_CYCLE =
		100, /* reading counters unasked takes one part in so many of the time */
};

#define FIRST_RETRY_PAUSE (50 * NANOSECONDS_PER_MILLISECOND)
#define LAST_RETRY_PAUSE (60 * NANOSECONDS_PER_SECOND)

static bool is_linux_older_than(unsigned long major, unsigned long minor)
{
	struct utsname names;
	unsigned long running;
	char *rest;

	if (uname(&names) != 0)
		return true;
	running = strtoul(names.release, &rest, 10);
	return running != major || *rest != '.' ? running <= major
	                                        : strtoul(rest + 1, NULL, 10) < minor;
}

int nft_follower_open(struct nft_follower *follower, const struct netns *netns, struct fib *fib,
                      int epoll_fd)
{
	follower->may_read_later_fragments = is_linux_older_than(7, 3);
	follower->ranked_at = clock_now();
	return nft_state_init(&follower->state, fib)
	               ?: nft_channel_open(&follower->channel, &follower->state, netns, epoll_fd);
}

void nft_follower_close(struct nft_follower *follower)
{
	nft_channel_close(&follower->channel);
	nft_state_destroy(&follower->state);
	free(follower->devices.all.items);
}

void nft_follower_set_devices(struct nft_follower *follower, struct nft_devices devices)
{
	const struct generation *generation = follower->state.generation;

	free(follower->devices.all.items);
	follower->devices = devices;
	if (generation != NULL && generation->draft.names_devices)
		nft_state_outdate(&follower->state, NFPROTO_NETDEV, GAP_ALL);
}

/* Returns -EAGAIN only if the dump contradicts itself. `changes` tells whether it is outdated. */
static int dump_all(struct nft_follower *follower, struct nft_dump *dump)
{
	static const uint8_t types[] = {NFT_MSG_GETTABLE, NFT_MSG_GETCHAIN,     NFT_MSG_GETOBJ,
	                                NFT_MSG_GETSET,   NFT_MSG_GETFLOWTABLE, NFT_MSG_GETRULE};
	int result = 0;

	for (size_t i = 0; result == 0 && i < RTE_DIM(types); i++)
		result = nft_channel_dump(&follower->channel, types[i], nft_dump_add, dump)
		                 ?: dump->result;
	return result ?: nft_channel_catch_up(&follower->channel);
}

static void fail(struct nft_follower *follower, int error)
{
	struct cause why = {0};

	if (error == -E2BIG)
		cause_set(&why,
		          "the nftables ruleset has more than 100,000 rules, or 30,000 chains and "
		          "objects");
	else if (error == -ENOMEM)
		cause_set(&why, "memory for the nftables ruleset has run out");
	else if (error == -EPROTO)
		cause_set(
			&why,
			"the nftables ruleset has a kind of table or chain that fwd does not know");
	else if (error != -EAGAIN || follower->retry_pause > NANOSECONDS_PER_SECOND)
		cause_set(&why, "the nftables ruleset could not be read: %s", strerror(-error));
	nft_state_fail(&follower->state, cause_text(&why));
	follower->retry_pause =
		RTE_MIN(RTE_MAX(2 * follower->retry_pause, FIRST_RETRY_PAUSE), LAST_RETRY_PAUSE);
	follower->retry_at =
		clock_now() + (error == -E2BIG ? LAST_RETRY_PAUSE : follower->retry_pause);
	follower->failed_changes = follower->state.changes;
}

static int install(struct nft_follower *follower, const struct nft_dump *dump)
{
	struct nft_channel *channel = &follower->channel;
	struct nft_state *state = &follower->state;
	struct draft_source source = {dump, &follower->devices, follower->may_read_later_fragments,
	                              nft_channel_read_fixed_set, channel};
	int result;

	/* The generation before the last may still have its slots. */
	if (state->catalog.slot_count - state->catalog.free_slots.count > RULE_SLOTS / 2) {
		nft_state_publish(state);
		reclaim_wait(&state->reclaim);
	}
	result = nft_state_install(state, &source);
	/* What has changed during the compilation keeps its gap. */
	channel->holds_back = true;
	result = result ?: nft_channel_catch_up(channel);
	channel->holds_back = false;
	return result;
}

static void renew(struct nft_follower *follower)
{
	uint64_t changes = follower->state.changes;
	struct nft_dump dump = {0};
	int result = dump_all(follower, &dump);

	if (changes == follower->state.changes) {
		result = result ?: install(follower, &dump);
		if (result != 0)
			fail(follower, result);
		else
			follower->retry_at = follower->retry_pause = 0;
	}
	free(dump.words.items);
	nft_state_publish(&follower->state);
}

/* After a failure it waits for a change, or for some time. */
static bool needs_renewal(const struct nft_follower *follower)
{
	const struct nft_state *state = &follower->state;

	return state->is_outdated &&
	       (state->changes != follower->failed_changes || clock_now() >= follower->retry_at);
}

struct owner_search {
	const struct catalog *catalog;
	size_t found;
};

static void count_owned_table(const struct nlmsghdr *message, void *context)
{
	struct owner_search *search = context;
	const struct nft_table *table = (void *)definition_find(search->catalog, message);

	search->found += table != NULL && table->is_owned &&
	                 table->item.key.handle ==
	                         nft_u64(nft_message_attributes(message).of[NFTA_TABLE_HANDLE], 0);
}

static bool watches_owners(const struct nft_follower *follower)
{
	const struct nft_state *state = &follower->state;

	return !state->is_outdated && state->generation != NULL &&
	       state->generation->draft.has_owned_tables;
}

/* Looks for a table that has gone with the program that owned it. */
static void check_owners(struct nft_follower *follower)
{
	struct owner_search search = {&follower->state.catalog, 0};
	const struct nft_item *table;
	size_t owned = 0;

	follower->owners_due = clock_now() + OWNERS_MILLISECONDS * NANOSECONDS_PER_MILLISECOND;
	if (nft_channel_dump(&follower->channel, NFT_MSG_GETTABLE, count_owned_table, &search) != 0)
		return;
	TAILQ_FOREACH(table, &search.catalog->tables, of_list)
		owned += ((const struct nft_table *)table)->is_owned;
	if (search.found < owned)
		nft_state_outdate(&follower->state, NFPROTO_INET, GAP_ALL);
}

static void take_counter(const struct nlmsghdr *message, void *catalog)
{
	struct nft_attributes attributes = nft_message_attributes(message);
	const struct nft_item *item = definition_find(catalog, message);

	if (item != NULL)
		counts_read(catalog, item, &attributes);
}

static void read_counters(struct nft_follower *follower)
{
	static const uint8_t types[] = {NFT_MSG_GETCHAIN, NFT_MSG_GETOBJ, NFT_MSG_GETRULE};
	const struct generation *generation = follower->state.generation;
	bool has_counters = generation != NULL && generation->has_counters;
	uint64_t began = clock_now();

	for (size_t i = 0; has_counters && !follower->state.is_outdated && i < RTE_DIM(types); i++)
		nft_channel_dump(&follower->channel, types[i], take_counter,
		                 &follower->state.catalog);
	follower->counts_due = began + COUNTS_DUTY_CYCLE * (clock_now() - began);
}

static void tick(struct nft_follower *follower, uint64_t now)
{
	struct nft_state *state = &follower->state;
	const struct nft_item *table;
	struct nft_item *item;

	if (now >= follower->counts_due)
		read_counters(follower);
	counts_rank(&state->catalog, state->report, seconds_between(follower->ranked_at, now),
	            &follower->status);
	follower->ranked_at = now;
	if (++follower->ticks % TICKS_PER_EXPIRY != 0)
		return;
	TAILQ_FOREACH(table, &state->catalog.tables, of_list) {
		TAILQ_FOREACH(item, &((const struct nft_table *)table)->items, of_list) {
			struct nft_set *set = item->key.kind == ITEM_SET ? (void *)item : NULL;

			if (set != NULL && set->shape.has_timeouts && set->count > 0)
				elements_touch(&state->catalog, set);
		}
	}
	nft_state_commit(state, now);
}

/* Sums up the sets that rules use, and returns the next that is to be read, or NULL. */
static struct nft_set *survey_sets(struct nft_follower *follower, uint64_t now)
{
	const struct generation *generation = follower->state.generation;
	struct firewall_status *status = &follower->status;
	struct cause refusal = {0}, delay = {0};
	struct nft_set *next = NULL;

	status->sets = generation != NULL ? generation->draft.sets.count : 0;
	status->elements = status->bytes = 0;
	for (size_t i = 0; i < status->sets; i++) {
		struct nft_set *set = generation->draft.sets.items[i];
		const char *name = set->item.key.name, *table = set->item.key.table->item.key.name;

		if (set->version != NULL) {
			status->elements += set->count;
			status->bytes += set_bytes(set->set);
		}
		if (set->state == ELEMENTS_KNOWN ||
		    elements_obstacle(&follower->state.catalog, set) != NULL)
			continue;
		if (set->state == ELEMENTS_UNREAD ||
		    (set->state == ELEMENTS_REFUSED && now >= set->retry_at))
			next = next ?: set;
		if (set->refusal != NULL)
			cause_set(&refusal, "set %s in table %s is not on the fast path: %s", name,
			          table, set->refusal);
		else if (set->state != ELEMENTS_REFUSED)
			cause_set(&delay, "set %s in table %s is still being read", name, table);
	}
	if (cause_text(&refusal) != NULL && !cause_equal(&refusal, &follower->logged_refusal))
		log_warning("%s", refusal.text);
	if (cause_text(&refusal) != NULL || cause_text(&delay) == NULL)
		follower->logged_refusal = refusal;
	status->unread_set = cause_text(&refusal) != NULL ? refusal : delay;
	return next;
}

/* Returns whether any is being read. */
static bool read_sets(struct nft_follower *follower)
{
	struct nft_channel *channel = &follower->channel;
	struct nft_set *next;

	if (channel->reading.set != NULL && !channel->is_dumping_elements)
		nft_channel_end_pass(channel);
	next = survey_sets(follower, clock_now());
	if (next != NULL && channel->reading.set == NULL && follower->state.is_in_step)
		nft_channel_read_set(channel, next);
	return channel->reading.set != NULL || (next != NULL && follower->state.is_in_step);
}

static void describe(struct nft_follower *follower)
{
	const struct generation *generation = follower->state.generation;
	struct firewall_status *status = &follower->status;

	status->failure = follower->state.findings.failure;
	memcpy(status->needs, follower->state.findings.needs, sizeof(status->needs));
	status->compilations = follower->state.compilations;
	status->resyncs = follower->channel.overflows + follower->done.resync;
	status->rules = generation != NULL ? generation->rules : 0;
	status->slow_rules = generation != NULL ? generation->slow_rules : 0;
	for (int family = 0; generation != NULL && family < IP_FAMILIES; family++) {
		if (generation->programs[family] != NULL)
			status->bytes += program_bytes(generation->programs[family]);
	}
}

/* Returns whether a request is new that needs all of Linux's commits so far. */
static bool take_requests(struct nft_follower *follower, struct nft_requests requests)
{
	bool is_new = requests.sync != follower->caught_up_sync ||
	              requests.counts != follower->done.counts;

	if (requests.resync != follower->done.resync)
		nft_state_lose_step(&follower->state);
	follower->done.resync = requests.resync;
	follower->caught_up_sync = requests.sync;
	nft_state_acknowledge(&follower->state, requests.acknowledged_findings);
	return is_new;
}

/* Whether the ruleset is in force, or the operator can see why not. */
static bool has_outcome(const struct nft_state *state)
{
	return state->acknowledged_serial == state->findings_serial &&
	       (!state->is_outdated || cause_text(&state->findings.failure) != NULL);
}

int nft_follower_step(struct nft_follower *follower, struct nft_requests requests)
{
	struct nft_state *state = &follower->state;
	bool is_asked = take_requests(follower, requests), is_busy, has_garbage;
	int result = 0;
	uint64_t now;

	is_busy = nft_channel_listen(&follower->channel);
	if (is_asked || state->transaction_began != 0 || nft_state_is_behind(state))
		result = nft_channel_catch_up(&follower->channel);
	if (result != 0)
		fail(follower, result);
	if (watches_owners(follower) && (is_asked || clock_now() >= follower->owners_due))
		check_owners(follower);
	if (needs_renewal(follower))
		renew(follower);
	if (requests.counts != follower->done.counts)
		read_counters(follower);
	follower->done.counts = requests.counts;
	now = clock_now();
	if (now - follower->ranked_at >= TICK_MILLISECONDS * NANOSECONDS_PER_MILLISECOND)
		tick(follower, now);
	if (read_sets(follower) || needs_renewal(follower) || nft_state_is_behind(state))
		is_busy = true;
	else if (has_outcome(state))
		follower->done.sync = requests.sync;
	describe(follower);
	nft_state_publish(state);
	has_garbage = reclaim_poll(&state->reclaim);
	if (is_busy)
		return 0;
	if (has_garbage)
		return RECLAIM_MILLISECONDS;
	if (watches_owners(follower) ||
	    (state->is_outdated && follower->retry_pause < NANOSECONDS_PER_SECOND))
		return OWNERS_MILLISECONDS;
	return TICK_MILLISECONDS - (int)((now - follower->ranked_at) / NANOSECONDS_PER_MILLISECOND);
}
