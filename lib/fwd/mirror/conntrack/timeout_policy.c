/*
 * Finds the entries that `ct timeout set` has given timeouts of their own. They stay in Linux, as
 * fwd would renew them by the sysctls.
 *
 * ctnetlink does not name an entry's policy. It shows only in a timeout that Linux has just set,
 * and that no sysctl explains. So while the ruleset has such a rule, an entry has to prove that it
 * has none. Without one, an odd first timeout still counts, as the rule may be too new to be known.
 */
#include <linux/netfilter/nf_conntrack_common.h>
#include <linux/netfilter/nf_conntrack_tcp.h>

#include "fwd/base/clock.h"
#include "fwd/mirror/conntrack/entries.h"

#define REREAD_PERIOD (5 * NANOSECONDS_PER_MILLISECOND)

static bool is_timed(const struct entry_mirror *mirror, const struct conntrack_entry *found)
{
	return mirror->timed >> found->tuples[FLOW_ORIGINAL].source.family & 1;
}

static uint8_t protocol_of(const struct conntrack_entry *found)
{
	return found->tuples[FLOW_ORIGINAL].protocol;
}

static bool is_about(const struct entry_mirror *mirror, uint32_t timeout,
                     enum conntrack_timeout which)
{
	return timeout <= mirror->timeouts.seconds[which] &&
	       timeout + 1 >= mirror->timeouts.seconds[which];
}

static bool has_usual_timeout(const struct entry_mirror *mirror,
                              const struct conntrack_entry *found)
{
	switch (protocol_of(found)) {
	case IPPROTO_TCP:
		/* A policy's `established` may happen to equal one of the two short timeouts. */
		return is_about(mirror, found->timeout, TIMEOUT_TCP_ESTABLISHED) ||
		       (!is_timed(mirror, found) &&
		        (is_about(mirror, found->timeout, TIMEOUT_TCP_UNACKNOWLEDGED) ||
		         is_about(mirror, found->timeout, TIMEOUT_TCP_RETRANSMITTING)));
	case IPPROTO_UDP:
		return is_about(mirror, found->timeout,
		                found->status & IPS_ASSURED ? TIMEOUT_UDP_STREAM : TIMEOUT_UDP);
	case IPPROTO_ICMP:
		return is_about(mirror, found->timeout, TIMEOUT_ICMP);
	default:
		return is_about(mirror, found->timeout, TIMEOUT_ICMPV6);
	}
}

static bool has_odd_timeout(struct entry_mirror *mirror, const struct conntrack_entry *found)
{
	if (has_usual_timeout(mirror, found))
		return false;
	/* A sysctl may have changed just now. Reads are spaced only while they explain nothing. */
	if (mirror->netns != NULL && clock_now() - mirror->reread_in_vain_at > REREAD_PERIOD) {
		conntrack_timeouts_read(&mirror->timeouts, mirror->netns);
		if (!has_usual_timeout(mirror, found))
			mirror->reread_in_vain_at = clock_now();
	}
	return !has_usual_timeout(mirror, found);
}

bool timeout_policy_shows_at_first(struct entry_mirror *mirror, const struct conntrack_entry *found,
                                   enum entry_source source)
{
	const bool is_just_set =
		source == SOURCE_EVENT && found->sender == 0 && found->has_timeout &&
		!(found->status & IPS_OFFLOAD) &&
		(protocol_of(found) == IPPROTO_TCP ? found->tcp_state == TCP_CONNTRACK_ESTABLISHED
	                                           : found->is_new);

	return is_just_set ? has_odd_timeout(mirror, found) : is_timed(mirror, found);
}

bool timeout_policy_is_undecided(const struct entry_mirror *mirror,
                                 const struct conntrack_entry *found)
{
	return is_timed(mirror, found) && protocol_of(found) == IPPROTO_UDP &&
	       (found->status & (IPS_SEEN_REPLY | IPS_ASSURED)) == IPS_SEEN_REPLY;
}

bool timeout_policy_shows_in_stream(struct entry_mirror *mirror,
                                    const struct conntrack_entry *found, unsigned old_status)
{
	return is_timed(mirror, found) && protocol_of(found) == IPPROTO_UDP &&
	       found->status & ~old_status & IPS_ASSURED && has_odd_timeout(mirror, found);
}
