/* Opening UDP tests, finding a datagram's stream, and measuring loss, reordering and jitter. */
#include "fwd/base/clock.h"
#include "fwd/base/simd.h"
#include "fwd/packet/parse.h"
#include "service/iperf3_udp_state.h"

/* Keeps nonsense from a client from overflowing a count. */
#define NUMBER_MAX (UINT64_C(1) << 54)
#define DELAY_MAX (UINT64_C(1) << 40)

struct iperf3_udp *iperf3_udp_create(struct rte_rcu_qsbr *workers)
{
	struct iperf3_udp *udp = aligned_alloc(_Alignof(struct iperf3_udp), sizeof(*udp));

	if (udp == NULL)
		return NULL;
	memset(udp, 0, offsetof(struct iperf3_udp, tests));
	pthread_mutex_init(&udp->lock, NULL);
	udp->rcu = workers;
	return udp;
}

void iperf3_udp_destroy(struct iperf3_udp *udp)
{
	pthread_mutex_destroy(&udp->lock);
	free(udp);
}

static bool is_between(const struct iperf3_udp_plan *plan, const struct ip_address *peer,
                       const struct endpoint *local)
{
	return plan->local.port == local->port && memcmp(&plan->peer, peer, sizeof(*peer)) == 0 &&
	       memcmp(&plan->local.address, &local->address, sizeof(local->address)) == 0;
}

static struct iperf3_udp_test *find_place(struct iperf3_udp *udp,
                                          const struct iperf3_udp_plan *plan)
{
	const uint64_t open = udp->open;

	FOR_EACH_BIT(i, open) {
		if (is_between(&udp->tests[i].plan, &plan->peer, &plan->local) &&
		    !iperf3_udp_has_all_streams(&udp->tests[i]))
			return NULL;
	}
	FOR_EACH_BIT(i, ~open) {
		if (udp->tokens[i] == 0 || rte_rcu_qsbr_check(udp->rcu, udp->tokens[i], false))
			return &udp->tests[i];
	}
	return NULL;
}

struct iperf3_udp_test *iperf3_udp_open(struct iperf3_udp *udp, const struct iperf3_udp_plan *plan)
{
	struct iperf3_udp_test *test;

	pthread_mutex_lock(&udp->lock);
	test = find_place(udp, plan);
	if (test != NULL) {
		memset(test, 0, offsetof(struct iperf3_udp_test, streams));
		memset(test->streams, 0, (plan->inbound + plan->outbound) * sizeof(*test->streams));
		test->plan = *plan;
		udp->open |= UINT64_C(1) << (test - udp->tests);
	}
	pthread_mutex_unlock(&udp->lock);
	return test;
}

void iperf3_udp_close(struct iperf3_udp *udp, const struct iperf3_udp_test *test)
{
	pthread_mutex_lock(&udp->lock);
	udp->open &= ~(UINT64_C(1) << (test - udp->tests));
	udp->tokens[test - udp->tests] = rte_rcu_qsbr_start(udp->rcu);
	pthread_mutex_unlock(&udp->lock);
}

static int stream_with_port(const struct iperf3_udp_test *test, uint16_t port)
{
	int index = (int)test->count - 1;

	while (index >= 0 && test->ports[index] != port)
		index--;
	return index;
}

static bool is_hello(const struct udp_datagram *datagram)
{
	return datagram->length == UDP_HEADER + IPERF3_HELLO_BYTES;
}

/* Gives the datagram's test or NULL, and its stream, which is -1 for the hello of a new one. */
static struct iperf3_udp_test *find(struct iperf3_udp *udp, const struct udp_datagram *datagram,
                                    int *stream)
{
	struct iperf3_udp_test *awaiting = NULL;
	const uint64_t open = udp->open;

	*stream = -1;
	FOR_EACH_BIT(i, open) {
		struct iperf3_udp_test *test = &udp->tests[i];

		if (!is_between(&test->plan, &datagram->source.address, &datagram->destination))
			continue;
		*stream = stream_with_port(test, datagram->source.port);
		if (*stream >= 0)
			return test;
		if (is_hello(datagram) && !iperf3_udp_has_all_streams(test))
			awaiting = test;
	}
	return awaiting;
}

/* Whether the datagrams fit the route and an mbuf. The way in is taken to be as wide. */
static bool fits(const struct iperf3_udp_plan *plan, const struct iperf3_udp_worker *worker,
                 const struct rte_mbuf *hello, const struct endpoint *peer)
{
	const unsigned size =
		ip_fixed_header_size(peer->address.family) + UDP_HEADER + plan->length;

	return size <= worker->mtu(worker, &plan->local, peer, hello->port) &&
	       RTE_PKTMBUF_HEADROOM + size <= rte_pktmbuf_data_room_size(hello->pool);
}

static void add_stream(struct iperf3_udp_test *test, const struct iperf3_udp_worker *worker,
                       const struct rte_mbuf *hello, const struct endpoint *peer)
{
	rte_spinlock_lock(&test->lock);
	if (!iperf3_udp_has_all_streams(test) && stream_with_port(test, peer->port) < 0) {
		unsigned index = test->count;
		struct iperf3_udp_stream *stream = &test->streams[index];

		stream->worker = worker->index;
		stream->origin = hello->port;
		stream->pool = hello->pool;
		if (index >= test->plan.inbound)
			iperf3_udp_prepare(&test->plan, stream, peer);
		if (!fits(&test->plan, worker, hello, peer))
			test->is_too_large = true;
		test->ports[index] = peer->port;
		test->count = index + 1;
	}
	rte_spinlock_unlock(&test->lock);
}

/* Marks a number in the window, and returns whether it was marked already. */
static bool mark_seen(struct iperf3_udp_stream *stream, uint64_t number)
{
	uint64_t *seen = stream->in.seen, highest = stream->highest;
	uint64_t *word = &seen[number / 64 % RTE_DIM(stream->in.seen)], bit = UINT64_C(1)
	                                                                      << number % 64;
	bool was_seen;

	if (number / 64 + RTE_DIM(stream->in.seen) <= highest / 64)
		return false;
	/* Clear the words that the window moves on to. */
	for (uint64_t at = highest / 64 + 1;
	     at <= number / 64 && at <= highest / 64 + RTE_DIM(stream->in.seen); at++)
		seen[at % RTE_DIM(stream->in.seen)] = 0;
	was_seen = *word & bit;
	*word |= bit;
	return was_seen;
}

/* RFC 3550 A.8. The clocks' offset drops out of the difference. */
static void note_transit(struct iperf3_udp_stream *stream, uint64_t transit)
{
	uint64_t change = transit - stream->in.last_transit;

	if (stream->received > 0)
		counter_add(&stream->jitter, RTE_MIN(RTE_MIN(change, -change), DELAY_MAX) -
		                                     (stream->jitter + 8) / 16);
	stream->in.last_transit = transit;
}

static uint32_t word_at(const uint8_t *payload, unsigned index)
{
	rte_be32_t word;

	memcpy(&word, payload + index * sizeof(word), sizeof(word));
	return rte_be_to_cpu_32(word);
}

/* Returns false if it has no number that makes sense. */
static bool count(const struct iperf3_udp_plan *plan, struct iperf3_udp_stream *stream,
                  const struct udp_datagram *datagram, uint64_t now)
{
	const uint8_t *payload = datagram->header + UDP_HEADER;
	uint64_t highest = stream->highest, number;

	if (datagram->length < UDP_HEADER + iperf3_stamp_bytes(plan->has_long_numbers))
		return false;
	number = plan->has_long_numbers
	                 ? (uint64_t)word_at(payload, 2) << 32 | word_at(payload, 3)
	                 : highest + (int32_t)(word_at(payload, 2) - (uint32_t)highest);
	if (number == 0 || number > NUMBER_MAX)
		return false;
	if (mark_seen(stream, number)) {
		counter_add(&stream->duplicates, 1);
		return true;
	}
	note_transit(stream, now - word_at(payload, 0) * NANOSECONDS_PER_SECOND -
	                             word_at(payload, 1) * UINT64_C(1000));
	if (number > highest)
		counter_add(&stream->highest, number - highest);
	else
		counter_add(&stream->reordered, 1);
	counter_add(&stream->bytes, datagram->length - UDP_HEADER);
	counter_add(&stream->received, 1);
	return true;
}

static bool count_locked(struct iperf3_udp_test *test, unsigned index,
                         const struct udp_datagram *datagram, uint64_t now)
{
	struct iperf3_udp_stream *stream = &test->streams[index];
	bool is_sound;

	if (index >= test->plan.inbound)
		return false;
	rte_spinlock_lock(&stream->in.lock);
	is_sound = count(&test->plan, stream, datagram, now);
	rte_spinlock_unlock(&stream->in.lock);
	return is_sound;
}

bool iperf3_udp_take(struct iperf3_udp *udp, const struct iperf3_udp_worker *worker,
                     const struct rte_mbuf *packet, bool verify)
{
	struct udp_counters *counters = worker->counters;
	struct iperf3_udp_test *test;
	struct udp_datagram datagram;
	enum udp_verdict verdict;
	int stream;

	if (udp->open == 0)
		return false;
	verdict = udp_parse(rte_pktmbuf_mtod(packet, const uint8_t *), packet->data_len, &datagram);
	test = verdict != UDP_FOREIGN ? find(udp, &datagram, &stream) : NULL;
	if (test == NULL)
		return false;
	if (verdict == UDP_FRAGMENT) {
		test->is_too_large = true;
		counter_add(&counters->fragments, 1);
	} else if (verdict == UDP_WHOLE && verify && !udp_checksum_is_good(&datagram)) {
		counter_add(&counters->bad_checksums, 1);
	} else if (verdict == UDP_WHOLE && is_hello(&datagram)) {
		add_stream(test, worker, packet, &datagram.source);
		iperf3_udp_answer_hello(worker, packet, &datagram);
		udp->schedules[worker->index].due = 0;
		counter_add(&counters->datagrams, 1);
	} else if (verdict == UDP_WHOLE && count_locked(test, stream, &datagram, worker->now)) {
		counter_add(&counters->bytes, datagram.length - UDP_HEADER);
		counter_add(&counters->datagrams, 1);
	} else {
		counter_add(&counters->malformed, 1);
	}
	return true;
}

enum service_claim iperf3_udp_claim(struct iperf3_udp *udp, const struct ip_packet *packet)
{
	struct udp_datagram datagram;
	enum udp_verdict verdict = udp_parse(packet->header, packet->length, &datagram);
	int stream;

	if (verdict == UDP_FOREIGN || find(udp, &datagram, &stream) == NULL)
		return CLAIM_NONE;
	if (verdict != UDP_WHOLE)
		return CLAIM_STRAY;
	return stream < 0 ? CLAIM_NEW : CLAIM_ESTABLISHED;
}
