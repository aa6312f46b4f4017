/* Applies what Linux says of an entry. */
#include "fwd/mirror/conntrack/entries.h"

#include <linux/netfilter/nf_conntrack_common.h>
#include <linux/netfilter/nf_conntrack_tcp.h>

enum {
	UNTOLD_TIMEOUT = 10, /* seconds: Linux tells none while its own flowtable has the entry */
};

static void set_flags(struct flow_entry *entry, unsigned flags)
{
	atomic_store_explicit(&entry->flags, flags, memory_order_relaxed);
}

/* The control thread reads an entry's times when it lists flows. */
static void set_time(uint32_t *field, uint32_t time) /* NOLINT: it is written */
{
	__atomic_store_n(field, time, __ATOMIC_RELAXED);
}

bool entries_request(struct entry_mirror *mirror, const struct flow_table *table, uint32_t number,
                     struct conntrack_request what)
{
	const struct flow *original = flow_of_entry(table, number, FLOW_ORIGINAL);
	const struct entry_request request = {number, table->family,
	                                      flow_tuple_of(original, table->family), what};

	return array_push(&mirror->requests, request);
}

/* TCP between other interfaces than the ports is never carried, and keeps its window check. */
static bool passes_port(const struct flow_table *table, uint32_t number)
{
	return table->entries[number].flags & ENTRY_PASSED_PORT ||
	       flow_of_entry(table, number, FLOW_ORIGINAL)->used_at != 0 ||
	       flow_of_entry(table, number, FLOW_REPLY)->used_at != 0;
}

void entries_probe(struct entry_mirror *mirror, const struct flow_table *table, uint32_t number)
{
	struct flow_entry *entry = &table->entries[number];
	const struct conntrack_request probe = {
		.sets_liberal =
			flow_of_entry(table, number, FLOW_ORIGINAL)->protocol == IPPROTO_TCP &&
			!(entry->flags & (ENTRY_HELPED | ENTRY_CLOSING)) &&
			passes_port(table, number)};

	if (entries_request(mirror, table, number, probe))
		set_flags(entry, entry->flags | ENTRY_PROBED);
}

static void change_gate(struct flow *flow, unsigned set, unsigned clear)
{
	uint8_t old = atomic_load_explicit(&flow->gate, memory_order_relaxed), new;

	do {
		new = (old & ~clear) | set;
		if (old & ~new &(GATES_SHUT | GATE_TRIED))
			new |= GATE_FRESH;
	} while (new != old && !atomic_compare_exchange_weak(&flow->gate, &old, new));
}

void entries_change_gates(const struct flow_table *table, uint32_t number, unsigned set,
                          unsigned clear)
{
	change_gate(flow_of_entry(table, number, FLOW_REPLY), set, clear);
	change_gate(flow_of_entry(table, number, FLOW_ORIGINAL), set & ~GATE_UNREPLIED, clear);
}

static void steer(const struct entry_mirror *mirror, const struct flow_table *table,
                  uint32_t number, int change)
{
	struct flow_tuple tuples[FLOW_DIRECTIONS];

	if (mirror->settings.steer == NULL)
		return;
	for (int direction = 0; direction < FLOW_DIRECTIONS; direction++)
		tuples[direction] =
			flow_tuple_of(flow_of_entry(table, number, direction), table->family);
	for (int direction = 0; direction < FLOW_DIRECTIONS; direction++) {
		if (memcmp(&tuples[direction].destination, &tuples[!direction].source,
		           sizeof(struct ip_address)) != 0)
			mirror->settings.steer(mirror->settings.context, &tuples[direction],
			                       change);
	}
}

void entries_remove(struct entry_mirror *mirror, struct flow_table *table, uint32_t number)
{
	mirror->unannounced -= !(table->entries[number].flags & ENTRY_ANNOUNCED);
	mirror->inherited -= (table->entries[number].flags & ENTRY_INHERITED) != 0;
	steer(mirror, table, number, -1);
	flow_table_remove(table, number);
	counter_add(&mirror->counters.removed[table->family], 1);
}

static bool is_in_use(const struct entry_mirror *mirror, const struct flow_table *table,
                      uint32_t number)
{
	const uint32_t original = flow_of_entry(table, number, FLOW_ORIGINAL)->used_at,
		       reply = flow_of_entry(table, number, FLOW_REPLY)->used_at;

	return RTE_MAX(original, reply) + IN_USE_TICKS > mirror->now;
}

void entries_distrust(struct entry_mirror *mirror)
{
	for (int family = 0; family < IP_FAMILIES; family++) {
		const struct flow_table *table = mirror->tables[family];

		for (uint32_t number = 1; table != NULL && number < table->carved; number++) {
			struct flow_entry *entry = &table->entries[number];

			if (!flow_table_has_entry(table, number))
				continue;
			if (entry->flags & ENTRY_STALE || !is_in_use(mirror, table, number))
				entries_change_gates(table, number, GATE_LINUX, 0);
			set_flags(entry, (entry->flags | ENTRY_STALE) & ~ENTRY_PROBED);
		}
	}
}

void entries_mute(struct entry_mirror *mirror, unsigned families)
{
	for (int family = 0; family < IP_FAMILIES; family++) {
		const struct flow_table *table = mirror->tables[family];

		if (table == NULL || !((families & ~mirror->muted) >> family & 1))
			continue;
		for (uint32_t number = 1; number < table->carved; number++) {
			if (!flow_table_has_entry(table, number))
				continue;
			entries_change_gates(table, number, GATE_LINUX, 0);
			set_flags(&table->entries[number],
			          table->entries[number].flags | ENTRY_HELPED);
		}
	}
	mirror->muted |= families;
}

static bool is_own(const struct entry_mirror *mirror, const struct ip_address *address)
{
	return (address->family == IPV4 && address->bytes[0] == IN_LOOPBACKNET) ||
	       own_addresses_find(&mirror->addresses, address) != 0;
}

/* What the router starts, or answers, is never transit. */
static bool is_transit(const struct entry_mirror *mirror, const struct conntrack_entry *found)
{
	return !is_own(mirror, &found->tuples[FLOW_ORIGINAL].source) &&
	       !is_own(mirror, &found->tuples[FLOW_REPLY].source);
}

/*
 * Linux translates what an entry's status says, and fwd what its tuples say. They differ if
 * something other than NAT, such as `conntrack -I`, has chosen the reply tuple.
 */
static bool tuples_agree_with_status(const struct conntrack_entry *found)
{
	const struct flow_tuple *arrives = &found->tuples[FLOW_ORIGINAL];
	struct flow_tuple leaves = flow_tuple_inverse(&found->tuples[FLOW_REPLY]);

	if (found->status & IPS_SRC_NAT) {
		leaves.source = arrives->source;
		leaves.source_port = arrives->source_port;
	}
	if (found->status & IPS_DST_NAT)
		leaves.destination = arrives->destination;
	/* Either kind of NAT may change an echo's identifier. */
	if (found->status & (flow_tuple_is_echo(arrives) ? IPS_NAT_MASK : IPS_DST_NAT))
		leaves.destination_port = arrives->destination_port;
	return flow_tuple_equal(arrives, &leaves);
}

/*
 * TCP is taken once its handshake is over, so that a SYN flood fills no table. It is kept while it
 * closes, so that those segments can be told from a flood.
 */
static bool is_wanted(const struct conntrack_entry *found)
{
	if (found->is_destroyed)
		return false;
	if (found->tuples[FLOW_ORIGINAL].protocol != IPPROTO_TCP)
		return true;
	if (found->tcp_state == TCP_CONNTRACK_NONE)
		return found->status & IPS_ASSURED;
	return found->status & IPS_ASSURED && found->tcp_state >= TCP_CONNTRACK_ESTABLISHED &&
	       found->tcp_state <= TCP_CONNTRACK_LAST_ACK;
}

/*
 * Masquerade takes an address of the way out, or the loopback's if that has none. An address that
 * is not the router's was written in a rule.
 */
static uint32_t uplink_of(const struct entry_mirror *mirror, const struct conntrack_entry *found)
{
	int ifindex = found->status & IPS_SRC_NAT
	                      ? own_addresses_find(&mirror->addresses,
	                                           &found->tuples[FLOW_REPLY].destination)
	                      : 0;

	if (ifindex < 0)
		return UPLINK_UNKNOWN;
	return ifindex == LOOPBACK_IFINDEX ? UPLINK_FIRST : (uint32_t)ifindex;
}

/* Both ends of a hairpin send to the router, which an XDP port leaves to Linux at first. */
static bool has_passed_port(const struct entry_mirror *mirror, const struct conntrack_entry *found)
{
	return mirror->recent_tuples == NULL ||
	       (mirror->settings.steer != NULL && (found->status & IPS_NAT_MASK) == IPS_NAT_MASK) ||
	       recent_tuples_have(mirror->recent_tuples, &found->tuples[FLOW_ORIGINAL]) ||
	       recent_tuples_have(mirror->recent_tuples, &found->tuples[FLOW_REPLY]);
}

static uint32_t add(struct entry_mirror *mirror, struct flow_table *table,
                    const struct conntrack_entry *found, enum entry_source source)
{
	const uint32_t number = entries_count(mirror) < mirror->settings.max_flows
	                                ? flow_table_add(table, found->tuples)
	                                : NO_ENTRY;
	struct flow_entry *entry = &table->entries[number];
	const uint32_t uplink = uplink_of(mirror, found);

	if (number == NO_ENTRY) {
		mirror->lacks[table->family] = true;
		mirror->lacks_memory = entries_count(mirror) < mirror->settings.max_flows;
		counter_add(&mirror->counters.refused, source == SOURCE_EVENT);
		return NO_ENTRY;
	}
	entry->id = found->id;
	set_time(&entry->asked_at, mirror->now);
	if (found->tuples[FLOW_ORIGINAL].protocol != IPPROTO_TCP)
		set_time(&entry->made_at, mirror->now);
	atomic_store_explicit(&entry->uplink, uplink, memory_order_relaxed);
	if (table->family == IPV4)
		atomic_store_explicit(&flow_of_entry(table, number, FLOW_ORIGINAL)->ipv4.uplink,
		                      uplink, memory_order_relaxed);
	if (mirror->muted >> table->family & 1 ||
	    timeout_policy_shows_at_first(mirror, found, source))
		set_flags(entry, ENTRY_HELPED);
	else if (source == SOURCE_DUMP)
		set_flags(entry, ENTRY_INHERITED);
	if (has_passed_port(mirror, found))
		set_flags(entry, entry->flags | ENTRY_PASSED_PORT);
	mirror->unannounced++;
	mirror->inherited += (entry->flags & ENTRY_INHERITED) != 0;
	steer(mirror, table, number, 1);
	counter_add(&mirror->counters.added[table->family], 1);
	return number;
}

/* Linux's id alone does not tell: it is a hash of the original tuple and of a reused address. */
static uint32_t find_same(const struct flow_table *table, const struct conntrack_entry *found)
{
	const uint32_t flow = flow_table_find(table, &found->tuples[FLOW_ORIGINAL]);
	struct flow_tuple reply;

	if (flow == 0 || flow % FLOW_DIRECTIONS != FLOW_ORIGINAL || found->is_new ||
	    table->entries[flow / FLOW_DIRECTIONS].id != found->id)
		return NO_ENTRY;
	reply = flow_tuple_of(flow_table_flow(table, flow + FLOW_REPLY), table->family);
	return flow_tuple_equal(&reply, &found->tuples[FLOW_REPLY]) ? flow / FLOW_DIRECTIONS
	                                                            : NO_ENTRY;
}

/*
 * Whatever else has one of an entry's tuples has ended. But a part of a dump may be older than an
 * event: then this returns false, and events will tell.
 */
static bool remove_rivals(struct entry_mirror *mirror, struct flow_table *table,
                          const struct conntrack_entry *found, enum entry_source source)
{
	for (int direction = 0; direction < FLOW_DIRECTIONS; direction++) {
		uint32_t rival =
			flow_table_find(table, &found->tuples[direction]) / FLOW_DIRECTIONS;

		if (rival == NO_ENTRY)
			continue;
		if (source == SOURCE_DUMP && (table->entries[rival].flags &
		                              (ENTRY_ANNOUNCED | ENTRY_STALE)) == ENTRY_ANNOUNCED)
			return false;
		entries_remove(mirror, table, rival);
	}
	return true;
}

static unsigned flags_after(const struct entry_mirror *mirror, unsigned flags,
                            const struct conntrack_entry *found, enum entry_source source)
{
	if (source == SOURCE_EVENT && (found->is_new || found->sender == mirror->requester))
		flags |= ENTRY_ANNOUNCED;
	if (source != SOURCE_DUMP)
		flags &= ~ENTRY_STALE;
	if (found->is_helped)
		flags |= ENTRY_HELPED;
	if (found->tcp_state == TCP_CONNTRACK_NONE)
		return flags;
	flags &= ~(ENTRY_ESTABLISHED | ENTRY_CLOSING | ENTRY_LIBERAL);
	return flags | (found->is_liberal ? ENTRY_LIBERAL : 0) |
	       (found->tcp_state == TCP_CONNTRACK_ESTABLISHED ? ENTRY_ESTABLISHED : ENTRY_CLOSING);
}

/* Returns the gates that it opens. */
static unsigned follow_status(const struct entry_mirror *mirror, const struct flow_table *table,
                              uint32_t number, const struct conntrack_entry *found)
{
	struct flow_entry *entry = &table->entries[number];
	const unsigned old = flow_of_entry(table, number, FLOW_ORIGINAL)->status;

	/* An event may be older than an answer, and Linux never takes these two bits back. */
	const unsigned status = found->status | (old & (IPS_SEEN_REPLY | IPS_ASSURED));

	atomic_store_explicit(&entry->mark, found->mark, memory_order_relaxed);
	for (int direction = 0; status != old && direction < FLOW_DIRECTIONS; direction++)
		atomic_store_explicit(&flow_of_entry(table, number, direction)->status, status,
		                      memory_order_relaxed);
	if (!(status & ~old & IPS_SEEN_REPLY))
		return 0;
	/* Only a packet after the first reply makes UDP a stream. */
	if (found->tuples[FLOW_ORIGINAL].protocol == IPPROTO_UDP &&
	    mirror->now - entry->made_at > UDP_STREAM_TICKS)
		set_time(&entry->made_at, mirror->now - UDP_STREAM_TICKS);
	return GATE_UNREPLIED | GATE_DIVERTED;
}

/*
 * Linux has had the packet that diverted or tried the entry, and has kept it. A new way is taken as
 * right the second time, since a `limit` may have dropped one packet before masquerade saw it.
 * Returns as above.
 */
static unsigned end_verifying(const struct flow_table *table, uint32_t number)
{
	struct flow_entry *entry = &table->entries[number];

	if (flow_of_entry(table, number, FLOW_ORIGINAL)->gate & GATE_TRIED) {
		if (entry->flags & ENTRY_SURVIVED)
			entry->uplink = entry->tried;
		set_flags(entry, entry->flags | ENTRY_SURVIVED);
	}
	set_flags(entry, entry->flags & ~(ENTRY_WAITED | ENTRY_VERIFYING));
	return GATE_DIVERTED | GATE_TRIED;
}

static bool suits_fast_path(unsigned flags, bool is_tcp)
{
	return !(flags & ENTRY_HELPED) &&
	       (!is_tcp || (flags & ENTRY_ESTABLISHED && flags & ENTRY_LIBERAL));
}

static void update(struct entry_mirror *mirror, const struct flow_table *table, uint32_t number,
                   const struct conntrack_entry *found, enum entry_source source)
{
	struct flow_entry *entry = &table->entries[number];
	const struct flow *original = flow_of_entry(table, number, FLOW_ORIGINAL);
	const unsigned flags =
		flags_after(mirror, entry->flags, found, source) |
		(timeout_policy_shows_in_stream(mirror, found, original->status) ? ENTRY_HELPED
	                                                                         : 0);
	const bool is_tcp = original->protocol == IPPROTO_TCP;
	uint32_t left = RTE_MIN(found->timeout, (uint32_t)TIMEOUT_SECONDS_MAX);
	unsigned set = 0, clear = follow_status(mirror, table, number, found);

	mirror->unannounced -= (flags & ~entry->flags & ENTRY_ANNOUNCED) != 0;
	set_flags(entry, flags);
	if (source == SOURCE_ANSWER) {
		left = upkeep_refresh(mirror, table, number, found);
		set_time(&entry->asked_at, mirror->now);
		if (flags & ENTRY_VERIFYING)
			clear |= end_verifying(table, number);
	}
	if (!found->has_timeout)
		left = UNTOLD_TIMEOUT;
	left *= FLOW_TICKS_PER_SECOND;
	/* Linux rounds down, so an entry with no time left may last for another second. */
	atomic_store_explicit(&entry->expires_at, mirror->now + (left ?: FLOW_TICKS_PER_SECOND + 1),
	                      memory_order_relaxed);
	/* If it may end before the next pass, a packet that fwd carried would not keep it alive. */
	if (left <= mirror->pass_ticks || !suits_fast_path(flags, is_tcp) ||
	    timeout_policy_is_undecided(mirror, found))
		set = GATE_LINUX;
	else if (flags & ENTRY_ANNOUNCED || source == SOURCE_ANSWER)
		clear |= GATE_LINUX;
	if (!(original->status & IPS_SEEN_REPLY))
		set |= GATE_UNREPLIED;
	entries_change_gates(table, number, set, clear);

	/* Linux turns the window check on again for a connection that starts anew in an old entry.
	 */
	if (!(flags & (ENTRY_ANNOUNCED | ENTRY_PROBED)) ||
	    (flags & ENTRY_ESTABLISHED && !(flags & (ENTRY_LIBERAL | ENTRY_HELPED)) &&
	     passes_port(table, number) &&
	     (source != SOURCE_EVENT || found->sender != mirror->requester)))
		entries_probe(mirror, table, number);
}

void entries_follow(struct entry_mirror *mirror, const struct conntrack_entry *found,
                    enum entry_source source)
{
	struct flow_table *table = mirror->tables[found->tuples[FLOW_ORIGINAL].source.family];
	uint32_t number;

	if (table == NULL)
		return;
	if (source == SOURCE_EVENT && found->sender == mirror->requester)
		upkeep_check_echo(mirror, found);
	if (found->is_new && found->status & IPS_DST_NAT && mirror->local_ports != NULL &&
	    is_own(mirror, &found->tuples[FLOW_ORIGINAL].destination) && is_transit(mirror, found))
		local_port_note_forwarded(mirror->local_ports, &found->tuples[FLOW_ORIGINAL],
		                          mirror->now);
	number = find_same(table, found);
	if (number == NO_ENTRY) {
		if (found->is_destroyed || !remove_rivals(mirror, table, found, source) ||
		    !is_wanted(found) || !is_transit(mirror, found) ||
		    !tuples_agree_with_status(found))
			return;
		number = add(mirror, table, found, source);
	} else if (source == SOURCE_DUMP && table->entries[number].flags & ENTRY_ANNOUNCED) {
		return;
	} else if (!is_wanted(found)) {
		entries_remove(mirror, table, number);
		return;
	}
	if (number != NO_ENTRY)
		update(mirror, table, number, found, source);
}
