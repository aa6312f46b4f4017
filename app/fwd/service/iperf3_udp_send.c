/* Building the datagrams of UDP tests, and sending them evenly at their rate. */
#include <limits.h>

#include <rte_ip.h>
#include <rte_udp.h>

#include "fwd/base/clock.h"
#include "fwd/base/simd.h"
#include "fwd/packet/parse.h"
#include "service/iperf3_udp_state.h"

enum {
	BURST = 32, /* in one round of the worker, which also has to forward */
	HOP_LIMIT = 64,
};

/* A reader's change of a limit is noticed within this time. */
#define LOOK_INTERVAL NANOSECONDS_PER_MILLISECOND
/* The wait after a full transmit ring. */
#define RING_PAUSE (NANOSECONDS_PER_MILLISECOND / 50)
/* A stream that falls further behind does not catch up. */
#define LAG_MAX (100 * NANOSECONDS_PER_MILLISECOND)

static unsigned headers_size(enum ip_family family)
{
	return ip_fixed_header_size(family) + UDP_HEADER;
}

/* Writes the IP and UDP headers, and returns what they add to the UDP checksum. */
static uint32_t write_headers(uint8_t *at, const struct endpoint *from, const struct endpoint *to,
                              unsigned payload)
{
	const rte_be16_t length = rte_cpu_to_be_16(UDP_HEADER + payload);
	const struct rte_udp_hdr udp = {rte_cpu_to_be_16(from->port), rte_cpu_to_be_16(to->port),
	                                length, 0};
	uint32_t sum;

	if (to->address.family == IPV4) {
		struct rte_ipv4_hdr ip = {.version_ihl = RTE_IPV4_VHL_DEF,
		                          .total_length =
		                                  rte_cpu_to_be_16(headers_size(IPV4) + payload),
		                          .fragment_offset = RTE_BE16(RTE_IPV4_HDR_DF_FLAG),
		                          .time_to_live = HOP_LIMIT,
		                          .next_proto_id = IPPROTO_UDP};

		memcpy(&ip.src_addr, from->address.bytes, sizeof(ip.src_addr));
		memcpy(&ip.dst_addr, to->address.bytes, sizeof(ip.dst_addr));
		ip.hdr_checksum = rte_ipv4_cksum(&ip);
		sum = rte_ipv4_phdr_cksum(&ip, 0);
		at = mempcpy(at, &ip, sizeof(ip));
	} else {
		struct rte_ipv6_hdr ip = {.vtc_flow = RTE_BE32(6 << 28),
		                          .payload_len = length,
		                          .proto = IPPROTO_UDP,
		                          .hop_limits = HOP_LIMIT};

		memcpy(&ip.src_addr, from->address.bytes, sizeof(ip.src_addr));
		memcpy(&ip.dst_addr, to->address.bytes, sizeof(ip.dst_addr));
		sum = rte_ipv6_phdr_cksum(&ip, 0);
		at = mempcpy(at, &ip, sizeof(ip));
	}
	memcpy(at, &udp, sizeof(udp));
	return sum + rte_raw_cksum(&udp, sizeof(udp));
}

/* Stores the checksum before `payload`. It is never 0, which would mean that there is none. */
static void seal(uint8_t *payload, uint32_t sum)
{
	uint16_t checksum = UINT16_MAX - sum % UINT16_MAX;

	memcpy(payload - sizeof(checksum), &checksum, sizeof(checksum));
}

void iperf3_udp_answer_hello(const struct iperf3_udp_worker *worker, const struct rte_mbuf *hello,
                             const struct udp_datagram *datagram)
{
	static const uint8_t answer[IPERF3_HELLO_BYTES] = {'6', '7', '8', '9'};
	const unsigned headers = headers_size(datagram->source.address.family);
	struct rte_mbuf *packet = rte_pktmbuf_alloc(hello->pool);
	uint8_t *bytes;
	uint32_t sum;

	if (packet == NULL)
		return;
	packet->port = hello->port;
	bytes = (uint8_t *)rte_pktmbuf_append(packet, headers + sizeof(answer));
	sum = write_headers(bytes, &datagram->destination, &datagram->source, sizeof(answer));
	memcpy(bytes + headers, answer, sizeof(answer));
	seal(bytes + headers, sum + rte_raw_cksum(answer, sizeof(answer)));
	worker->send(worker, &packet, 1);
}

void iperf3_udp_prepare(const struct iperf3_udp_plan *plan, struct iperf3_udp_stream *stream,
                        const struct endpoint *peer)
{
	const unsigned stamp = iperf3_stamp_bytes(plan->has_long_numbers);

	stream->out.is_idle = true;
	stream->out.sum = write_headers(stream->out.headers, &plan->local, peer, plan->length) +
	                  rte_raw_cksum(plan->filler, plan->length - stamp);
}

static void build(const struct iperf3_udp_plan *plan, const struct iperf3_udp_stream *stream,
                  struct rte_mbuf *packet, uint64_t number, uint64_t now)
{
	const unsigned headers = headers_size(plan->peer.family);
	const unsigned size = iperf3_stamp_bytes(plan->has_long_numbers);
	const rte_be32_t stamp[] = {
		rte_cpu_to_be_32(now / NANOSECONDS_PER_SECOND),
		rte_cpu_to_be_32(now % NANOSECONDS_PER_SECOND / 1000),
		rte_cpu_to_be_32(plan->has_long_numbers ? number >> 32 : number),
		rte_cpu_to_be_32(plan->has_long_numbers ? number : 0),
	};
	uint8_t *bytes = rte_pktmbuf_mtod(packet, uint8_t *);

	packet->port = stream->origin;
	packet->pkt_len = packet->data_len = headers + plan->length;
	memcpy(bytes, stream->out.headers, sizeof(stream->out.headers));
	memcpy(bytes + headers, stamp, sizeof(stamp));
	memcpy(bytes + headers + size, plan->filler, plan->length - size);
	seal(bytes + headers, stream->out.sum + rte_raw_cksum(stamp, sizeof(stamp)));
}

/*
 * Sends up to `*budget` datagrams, and returns when the stream next wants to. Those that find the
 * ring full never reach the link, so they keep their numbers and are not counted as its loss.
 */
static uint64_t send_due(const struct iperf3_udp_plan *plan, struct iperf3_udp_stream *stream,
                         const struct iperf3_udp_worker *worker, unsigned *budget)
{
	const double now = worker->now;
	const double interval = plan->bit_rate > 0 ? (double)plan->length * CHAR_BIT *
	                                                     NANOSECONDS_PER_SECOND / plan->bit_rate
	                                           : 0;
	const uint64_t sent = stream->highest, limit = stream->limit;
	struct rte_mbuf *packets[BURST];
	unsigned count = 0, refused;

	stream->out.due = RTE_MAX(stream->out.due, stream->out.is_idle ? now : now - LAG_MAX);
	stream->out.is_idle = sent >= limit;
	while (count < *budget && sent + count < limit && stream->out.due + count * interval <= now)
		count++;
	if (count == 0)
		return sent < limit ? (uint64_t)stream->out.due : UINT64_MAX;
	*budget -= count;
	if (rte_pktmbuf_alloc_bulk(stream->pool, packets, count) != 0)
		return worker->now + RING_PAUSE;
	for (unsigned i = 0; i < count; i++)
		build(plan, stream, packets[i], sent + 1 + i, worker->now);
	refused = worker->send(worker, packets, count);
	count -= refused;
	stream->out.due += count * interval;
	counter_add(&stream->highest, count);
	counter_add(&stream->bytes, (uint64_t)count * plan->length);
	counter_add(&worker->counters->datagrams_sent, count);
	counter_add(&worker->counters->bytes_sent, (uint64_t)count * plan->length);
	if (refused > 0)
		stream->out.due = RTE_MAX(stream->out.due, now + RING_PAUSE);
	return stream->out.due;
}

/* Serves a test's streams from the schedule's on. Returns false if the burst ran out among them. */
static bool serve_test(struct iperf3_udp_test *test, struct iperf3_udp_schedule *schedule,
                       const struct iperf3_udp_worker *worker, unsigned *budget)
{
	for (const unsigned count = test->count; schedule->stream < count; schedule->stream++) {
		struct iperf3_udp_stream *stream = &test->streams[schedule->stream];

		if (stream->worker != worker->index || test->is_too_large)
			continue;
		if (schedule->stream < test->plan.inbound)
			schedule->receives = true;
		else if (*budget == 0)
			return false;
		else
			schedule->due = RTE_MIN(schedule->due,
			                        send_due(&test->plan, stream, worker, budget));
	}
	return true;
}

/* A pass over all streams may take several rounds. The next begins when the earliest is due. */
bool iperf3_udp_poll(struct iperf3_udp *udp, const struct iperf3_udp_worker *worker)
{
	struct iperf3_udp_schedule *schedule = &udp->schedules[worker->index];
	const uint64_t open = udp->open;
	unsigned budget = BURST;

	if (open == 0 || (!schedule->is_in_pass && worker->now < schedule->due))
		return false;
	if (!schedule->is_in_pass)
		*schedule = (struct iperf3_udp_schedule){.due = worker->now + LOOK_INTERVAL,
		                                         .is_in_pass = true};
	FOR_EACH_BIT(i, open >> schedule->test << schedule->test) {
		if (i != schedule->test)
			schedule->stream = 0;
		schedule->test = i;
		if (!serve_test(&udp->tests[i], schedule, worker, &budget))
			return true;
	}
	schedule->is_in_pass = false;
	return budget < BURST;
}

uint64_t iperf3_udp_deadline(const struct iperf3_udp *udp, unsigned worker)
{
	const struct iperf3_udp_schedule *schedule = &udp->schedules[worker];

	if (udp->open == 0)
		return UINT64_MAX;
	return schedule->receives || schedule->is_in_pass ? 0 : schedule->due;
}
