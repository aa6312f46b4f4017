/*
 * HyStart++ (RFC 9406): ends the first slow start when the RTT rises, before the queue at the
 * bottleneck overflows. A rise may be jitter, so the window first grows at a quarter of the pace
 * for some rounds (conservative slow start), and speeds up again if the RTT falls back.
 *
 * It needs several RTT samples a round, also from a peer without timestamps. So it notes when a
 * few flights left, and each ACK that ends in one of them is a sample.
 */
#include "sockrx/tcp/tcp.h"

/* RFC 9406 4.3. */
enum {
	MIN_RTT_DIVISOR = 8,
	N_RTT_SAMPLE = 8,
	CSS_GROWTH_DIVISOR = 4,
	CSS_ROUNDS = 5
};

#define MIN_RTT_THRESH (4 * MILLISECOND)
#define MAX_RTT_THRESH (16 * MILLISECOND)

static bool in_first_slow_start(const struct sender *sender)
{
	return sender->cubic.ssthresh == INT64_MAX;
}

void hystart_note_sent(struct sender *sender, struct range span, int64_t now)
{
	struct hystart *hystart = &sender->hystart;

	if (in_first_slow_start(sender) && span.start < span.end &&
	    hystart->noted - hystart->forgotten < HYSTART_FLIGHTS)
		hystart->flights[hystart->noted++ % HYSTART_FLIGHTS] =
			(struct timed_flight){span, now};
}

/* The time since the last byte below `ack` was sent, or 0 if that was not noted. */
static int64_t rtt_of(struct hystart *hystart, int64_t ack, int64_t now)
{
	int64_t rtt = 0;

	for (; hystart->forgotten != hystart->noted; hystart->forgotten++) {
		const struct timed_flight *flight =
			&hystart->flights[hystart->forgotten % HYSTART_FLIGHTS];

		if (flight->span.start < ack && ack <= flight->span.end)
			rtt = max64(now - flight->sent_at, 1);
		if (ack < flight->span.end)
			break;
	}
	return rtt;
}

static void begin_round(struct sender *sender)
{
	struct hystart *hystart = &sender->hystart;

	hystart->round_end = sender->snd_nxt;
	hystart->last_min_rtt = hystart->min_rtt;
	hystart->min_rtt = 0;
	hystart->samples = 0;
	if (hystart->css_baseline && ++hystart->css_rounds == CSS_ROUNDS)
		sender->cubic.ssthresh = sender->cubic.cwnd;
}

static void take_sample(struct hystart *hystart, int64_t rtt)
{
	int64_t threshold = max64(MIN_RTT_THRESH,
	                          min64(hystart->last_min_rtt / MIN_RTT_DIVISOR, MAX_RTT_THRESH));

	hystart->min_rtt = min64(hystart->min_rtt ?: rtt, rtt);
	if (++hystart->samples < N_RTT_SAMPLE)
		return;
	if (hystart->min_rtt < hystart->css_baseline) {
		hystart->css_baseline = 0;
	} else if (!hystart->css_baseline && hystart->last_min_rtt &&
	           hystart->min_rtt >= hystart->last_min_rtt + threshold) {
		hystart->css_baseline = hystart->min_rtt;
		hystart->css_rounds = 0;
	}
}

int64_t hystart_on_ack(struct sender *sender, int64_t ack, int64_t bytes, int64_t now)
{
	struct hystart *hystart = &sender->hystart;

	if (in_first_slow_start(sender) && ack > hystart->round_end)
		begin_round(sender);
	if (!in_first_slow_start(sender))
		return bytes;
	int64_t rtt = rtt_of(hystart, ack, now);

	if (rtt)
		take_sample(hystart, rtt);
	return hystart->css_baseline ? bytes / CSS_GROWTH_DIVISOR : bytes;
}
