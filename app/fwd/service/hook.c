#include "service/hook.h"

#include "fwd/base/clock.h"
#include "fwd/worker/dispatch.h"
#include "service/address.h"

/*
 * Four times what a config can use: a closed listener keeps its slot until its last connection has
 * left TIME-WAIT.
 */
enum {
	LISTENERS_MAX = 4 * SERVICES_MAX * SERVICE_LISTENS_MAX
};

static unsigned take(void *context, unsigned worker, struct rte_mbuf **packets, unsigned count,
                     uint64_t now)
{
	const struct worker_hook *hook = context;
	const struct udp_table *udp = atomic_load_explicit(&hook->udp, memory_order_acquire);
	uint64_t verdict = hook->trusts_checksums ? RTE_MBUF_F_RX_L4_CKSUM_GOOD
	                                          : RTE_MBUF_F_RX_L4_CKSUM_UNKNOWN;
	struct rte_mbuf *segments[LOCAL_OFFER_MAX];
	unsigned taken = 0, left = 0;

	for (unsigned i = 0; i < count; i++) {
		struct rte_mbuf *packet = packets[i];

		if (sockrx_owns(hook->stack, packet)) {
			packet->ol_flags =
				(packet->ol_flags & ~RTE_MBUF_F_RX_L4_CKSUM_MASK) | verdict;
			segments[taken++] = packet;
		} else if (udp != NULL &&
		           udp_discard(udp, worker, packet, !hook->trusts_checksums)) {
			rte_pktmbuf_free(packet);
		} else {
			packets[left++] = packet;
		}
	}
	if (taken > 0)
		sockrx_input(sockrx_worker(hook->stack, worker), segments, taken, now);
	return left;
}

static enum service_claim claim_of_tcp(const struct worker_hook *hook, unsigned worker,
                                       const struct ip_packet *packet)
{
	static const enum service_claim claims[] = {
		[SOCKRX_CLASS_FOREIGN] = CLAIM_NONE,
		[SOCKRX_CLASS_STRAY] = CLAIM_STRAY,
		[SOCKRX_CLASS_NEW] = CLAIM_NEW,
		[SOCKRX_CLASS_ESTABLISHED] = CLAIM_ESTABLISHED,
		[SOCKRX_CLASS_RELATED] = CLAIM_RELATED,
	};
	const struct rte_mbuf view = {.buf_addr = (void *)packet->header,
	                              .pkt_len = packet->length,
	                              .data_len = packet->length,
	                              .nb_segs = 1};
	/* A trial runs on no worker. It needs the time only for a cookie, which it cannot have. */
	const struct sockrx_worker *caller = sockrx_worker(hook->stack, worker);
	uint64_t now = caller != NULL ? hook->datapath->workers[worker]->now : 0;

	return claims[sockrx_classify(hook->stack, caller, &view, now)];
}

static enum service_claim claim(void *context, unsigned worker, const struct iface *in __rte_unused,
                                const struct ip_packet *packet)
{
	const struct worker_hook *hook = context;
	const struct udp_table *udp = atomic_load_explicit(&hook->udp, memory_order_acquire);

	if (packet->transport.protocol != IPPROTO_UDP)
		return claim_of_tcp(hook, worker, packet);
	return udp != NULL ? udp_discard_claim(udp, packet) : CLAIM_NONE;
}

static bool poll_stack(void *context, unsigned worker, uint64_t now)
{
	const struct worker_hook *hook = context;

	return sockrx_poll(sockrx_worker(hook->stack, worker), now);
}

static uint64_t deadline(void *context, unsigned worker)
{
	const struct worker_hook *hook = context;

	return sockrx_deadline(sockrx_worker(hook->stack, worker));
}

static void output(void *context, unsigned worker, struct rte_mbuf **packets, unsigned count)
{
	const struct worker_hook *hook = context;

	local_send(hook->datapath->workers[worker], packets, count);
}

static void wake(void *context, unsigned worker)
{
	const struct worker_hook *hook = context;

	doorbell_ring(&hook->datapath->workers[worker]->bell);
}

static unsigned route_mtu(void *context, unsigned worker, const struct sockrx_address *peer,
                          uint16_t port)
{
	const struct worker_hook *hook = context;
	struct endpoint endpoint = endpoint_from_sockrx(*peer);

	return local_metrics(hook->datapath->workers[worker], &endpoint.address, port).mtu;
}

/*
 * Picks the pool with the largest mbufs. Any pool has enough of them, as replies go straight to a
 * transmit ring and every pool can fill all of those.
 */
static struct rte_mempool *pool_for_replies(const struct port *ports, unsigned count)
{
	struct rte_mempool *best = ports[0].pool;

	for (unsigned i = 1; i < count; i++) {
		if (rte_pktmbuf_data_room_size(ports[i].pool) > rte_pktmbuf_data_room_size(best))
			best = ports[i].pool;
	}
	return best;
}

int hook_open(struct worker_hook *hook, const struct tcp_config *tcp, unsigned mbufs,
              unsigned ports, struct error *error)
{
	struct sockrx_config config = {
		.size = sizeof(config),
		.pool = pool_for_replies(hook->datapath->workers[0]->ports, ports),
		.context = hook,
		.output = output,
		.wake = wake,
		.mtu = route_mtu,
		.workers = hook->datapath->worker_count,
		.flags = tcp->lro == LRO_OFF ? SOCKRX_NO_LRO : 0,
		.max_listeners = LISTENERS_MAX,
		.max_connections = tcp->max_connections,
		.max_half_open = tcp->max_half_open,
		.max_mbufs = mbufs,
		.receive_memory = tcp->receive_memory,
		.send_memory = tcp->send_memory,
		.keepalive_ns = tcp->keepalive * NANOSECONDS_PER_SECOND,
	};
	int result = sockrx_create(&config, &hook->stack);

	if (result != 0)
		return error_set(error, -result,
		                 "cannot start TCP: %s\n  lower the limits under [tcp]",
		                 sockrx_config_problem(&config) ?: strerror(-result));
	hook->calls = (struct local_service){hook, take, poll_stack, deadline, claim};
	hook->trusts_checksums = tcp->checksums == CHECKSUMS_TRUSTED;
	return 0;
}

void hook_attach(struct worker_hook *hook)
{
	for (unsigned i = 0; i < hook->datapath->worker_count; i++)
		hook->datapath->workers[i]->service = &hook->calls;
	hook->is_attached = true;
}

void hook_close(struct worker_hook *hook)
{
	sockrx_destroy(hook->stack);
	hook->stack = NULL;
	free(atomic_exchange(&hook->udp, NULL));
}
