/*
 * Keeps entries alive in Linux, and finds those that have ended.
 *
 * Workers note when each flow was last used. When half of an entry's time has run, Linux is asked
 * about it, and is then given the timeout that the last packet would have set. So an entry ends
 * when it would have, however rarely it is refreshed, and has time left should fwd die.
 */
#include <linux/netfilter/nf_conntrack_common.h>
#include <linux/netfilter/nf_conntrack_tcp.h>

#include "fwd/mirror/conntrack/entries.h"

enum {
	SECOND = FLOW_TICKS_PER_SECOND,
	REFRESH_TICKS_MAX = 60 * SECOND,
	AGREEMENT_TICKS = 2 * SECOND, /* Linux rounds down to seconds, and events come late */
	INHERITED_PER_TICK = 1000,    /* questions, which then take a small share of the CPU */
};

/* An entry's two flows, and when either was last used. */
struct usage {
	const struct flow *original, *reply;
	uint32_t at;
};

static struct usage usage_of(const struct flow_table *table, uint32_t number)
{
	struct usage usage = {flow_of_entry(table, number, FLOW_ORIGINAL),
	                      flow_of_entry(table, number, FLOW_REPLY), 0};

	usage.at = RTE_MAX((uint32_t)usage.original->used_at, (uint32_t)usage.reply->used_at);
	return usage;
}

/* `asked_at` does not tell: a worker that was held up notes a use with a time from before it. */
static bool has_missed_packets(const struct flow_entry *entry, struct usage usage)
{
	return usage.at > entry->refreshed_for && !(entry->flags & (ENTRY_HELPED | ENTRY_CLOSING));
}

static bool is_stream(const struct flow_entry *entry, struct usage usage)
{
	return usage.original->protocol == IPPROTO_UDP && usage.original->status & IPS_SEEN_REPLY &&
	       (usage.original->status & IPS_ASSURED ||
	        usage.at > entry->made_at + UDP_STREAM_TICKS);
}

static bool becomes_assured(const struct flow_entry *entry, struct usage usage)
{
	return !(usage.original->status & IPS_ASSURED) && is_stream(entry, usage);
}

static bool awaits_ack(const struct flow *sender, const struct flow *receiver)
{
	return sender->used_at != 0 && receiver->used_at != 0 &&
	       (int32_t)(sender->end - receiver->ack) > 0;
}

/* Whether the last segment, of either direction, offered no window. */
static bool has_zero_window(const struct flow_entry *entry, struct usage usage)
{
	return entry->zero_window_at != 0 &&
	       entry->zero_window_at == flows_packets(usage.original, usage.reply);
}

/* Linux has then seen every packet, so its timeout is right. */
static bool is_unanswered(struct usage usage)
{
	return flow_is_unanswered(usage.original, usage.reply) ||
	       flow_is_unanswered(usage.reply, usage.original);
}

/* What Linux would have set at the last packet, in seconds. */
static uint32_t timeout_of(const struct entry_mirror *mirror, const struct flow_entry *entry,
                           struct usage usage)
{
	const uint32_t *seconds = mirror->timeouts.seconds;

	switch (usage.original->protocol) {
	case IPPROTO_TCP:
		if (awaits_ack(usage.original, usage.reply) ||
		    awaits_ack(usage.reply, usage.original))
			return RTE_MIN(seconds[TIMEOUT_TCP_ESTABLISHED],
			               seconds[TIMEOUT_TCP_UNACKNOWLEDGED]);
		if (has_zero_window(entry, usage))
			return RTE_MIN(seconds[TIMEOUT_TCP_ESTABLISHED],
			               seconds[TIMEOUT_TCP_RETRANSMITTING]);
		return seconds[TIMEOUT_TCP_ESTABLISHED];
	case IPPROTO_UDP:
		return seconds[is_stream(entry, usage) ? TIMEOUT_UDP_STREAM : TIMEOUT_UDP];
	case IPPROTO_ICMP:
		return seconds[TIMEOUT_ICMP];
	default:
		return seconds[TIMEOUT_ICMPV6];
	}
}

/* One punted segment can cut TCP's timeout to one of the two short ones, with no event. */
static uint32_t refresh_period(const struct entry_mirror *mirror, const struct flow_entry *entry,
                               struct usage usage)
{
	uint32_t seconds = timeout_of(mirror, entry, usage);

	if (usage.original->protocol == IPPROTO_TCP) {
		seconds = RTE_MIN(seconds, mirror->timeouts.seconds[TIMEOUT_TCP_UNACKNOWLEDGED]);
		seconds = RTE_MIN(seconds, mirror->timeouts.seconds[TIMEOUT_TCP_RETRANSMITTING]);
	}
	return RTE_MIN(RTE_MIN(seconds * SECOND, entry->expires_at - entry->asked_at) / 2,
	               (uint32_t)REFRESH_TICKS_MAX);
}

/* A whole pass goes by first, so that Linux has had the packet and its event has been heard. */
static bool needs_verifying(struct flow_entry *entry, struct usage usage)
{
	const unsigned flags = entry->flags;

	if (!((usage.original->gate | usage.reply->gate) & (GATE_DIVERTED | GATE_TRIED)) ||
	    flags & ENTRY_CLOSING) {
		if (flags & (ENTRY_WAITED | ENTRY_VERIFYING))
			entry->flags = flags & ~(ENTRY_WAITED | ENTRY_VERIFYING);
		return false;
	}
	entry->flags = flags | (flags & ENTRY_WAITED ? ENTRY_VERIFYING : ENTRY_WAITED);
	return flags & ENTRY_WAITED;
}

static bool needs_asking(const struct entry_mirror *mirror, struct flow_entry *entry,
                         struct usage usage, bool is_thorough)
{
	const uint32_t waited = mirror->now - entry->asked_at;
	const bool is_announced = entry->flags & ENTRY_ANNOUNCED;

	/* An open flow is asked about at the last pass before its end. */
	const uint32_t lead = usage.original->gate & GATE_LINUX ? 0 : mirror->pass_ticks;

	if (needs_verifying(entry, usage) || entry->flags & ENTRY_STALE ||
	    mirror->now + lead >= entry->expires_at ||
	    (is_thorough && entry->flags & ENTRY_INHERITED) ||
	    (!is_announced && (is_thorough || waited >= REFRESH_TICKS_MAX)))
		return true;
	if (!has_missed_packets(entry, usage))
		return false;
	if (entry->flags & ENTRY_INHERITED &&
	    waited >= RTE_MAX((size_t)SECOND, entries_count(mirror) / INHERITED_PER_TICK))
		return true;
	return !is_announced || usage.original->gate & GATE_LINUX ||
	       becomes_assured(entry, usage) || waited >= refresh_period(mirror, entry, usage);
}

void upkeep_visit(struct entry_mirror *mirror, const struct flow_table *table, uint32_t number,
                  bool is_thorough)
{
	struct flow_entry *entry = &table->entries[number];
	bool stays_open = entry->flags & ENTRY_ANNOUNCED;

	flow_table_count_laps(table, number);
	/* An entry that cannot be asked about, for lack of memory, may have ended in Linux. */
	if (!(entry->flags & (ENTRY_ANNOUNCED | ENTRY_PROBED | ENTRY_STALE))) {
		entries_probe(mirror, table, number);
		stays_open = entry->flags & ENTRY_PROBED;
	} else if (needs_asking(mirror, entry, usage_of(table, number), is_thorough)) {
		stays_open = entries_request(mirror, table, number,
		                             (struct conntrack_request){.is_question = true});
	}
	if (!stays_open)
		entries_change_gates(table, number, GATE_LINUX, 0);
}

/*
 * Whether Linux, where the entry ends at `in_linux`, has had no later packet than the workers. That
 * is so if its timeout is still the one that fwd knows, or was set well before the last use.
 */
static bool knows_last_packet(const struct entry_mirror *mirror, const struct flow_entry *entry,
                              struct usage usage, uint32_t in_linux)
{
	return (in_linux < entry->expires_at + AGREEMENT_TICKS &&
	        entry->expires_at < in_linux + AGREEMENT_TICKS) ||
	       (usage.original->protocol == IPPROTO_TCP &&
	        in_linux + AGREEMENT_TICKS <
	                usage.at + mirror->timeouts.seconds[TIMEOUT_TCP_ESTABLISHED] * SECOND);
}

uint32_t upkeep_refresh(struct entry_mirror *mirror, const struct flow_table *table,
                        uint32_t number, const struct conntrack_entry *found)
{
	struct flow_entry *entry = &table->entries[number];
	const struct usage usage = usage_of(table, number);
	const uint32_t left = RTE_MIN(found->timeout, (uint32_t)TIMEOUT_SECONDS_MAX);
	/* A packet may have come at the very end of its tick, unless that is still running. */
	const uint32_t used_until = RTE_MIN(usage.at + 1, mirror->now);
	const uint32_t wanted = used_until + timeout_of(mirror, entry, usage) * SECOND;
	const uint32_t in_linux = mirror->now + left * SECOND;
	struct conntrack_request change = {
		.timeout = wanted > mirror->now ? (wanted - mirror->now + SECOND - 1) / SECOND : 0};

	if (!has_missed_packets(entry, usage))
		return left;
	entry->refreshed_for = used_until - 1;
	if (is_unanswered(usage) || timeout_policy_is_undecided(mirror, found))
		return left;
	/* Even a fraction of a second is added: if no packet follows, there is no other refresh. */
	change.sets_timeout =
		found->has_timeout && !(found->status & IPS_FIXED_TIMEOUT) &&
		(wanted > in_linux || (wanted + AGREEMENT_TICKS < in_linux &&
	                               knows_last_packet(mirror, entry, usage, in_linux)));
	if (becomes_assured(entry, usage))
		change.status = (found->status & (IPS_EXPECTED | IPS_CONFIRMED | IPS_SEEN_REPLY)) |
		                IPS_ASSURED;
	/* By an ACK that is 2 GiB old, Linux would refuse a RST if fwd had died. */
	if (usage.original->protocol == IPPROTO_TCP)
		change.forgets_acks = (usage.original->used_at != 0) << FLOW_ORIGINAL |
		                      (usage.reply->used_at != 0) << FLOW_REPLY;
	if (!change.sets_timeout && change.status == 0 && change.forgets_acks == 0)
		return left;
	return entries_request(mirror, table, number, change) && change.sets_timeout
	               ? change.timeout
	               : left;
}

void upkeep_check_echo(struct entry_mirror *mirror, const struct conntrack_entry *found)
{
	const unsigned state = found->tcp_state;
	struct entry_request request = {NO_ENTRY,
	                                found->tuples[FLOW_ORIGINAL].source.family,
	                                found->tuples[FLOW_ORIGINAL],
	                                {.sets_timeout = true}};

	if (state < TCP_CONNTRACK_SYN_SENT || state > TCP_CONNTRACK_CLOSE ||
	    state == TCP_CONNTRACK_ESTABLISHED || found->is_destroyed)
		return;
	request.what.timeout =
		mirror->timeouts.seconds[TIMEOUT_TCP_SYN_SENT + state - TCP_CONNTRACK_SYN_SENT];
	if (found->timeout > request.what.timeout)
		(void)array_push(&mirror->requests, request);
}
