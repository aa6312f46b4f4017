#include "service/hook.h"

#include "fwd/base/clock.h"
#include "fwd/worker/dispatch.h"
#include "service/address.h"
#include "service/iperf3_udp.h"

/*
 * Four times what a config can use: a closed listener keeps its slot until its last connection has
 * left TIME-WAIT.
 */
enum {
	LISTENERS_MAX = 4 * SERVICES_MAX * SERVICE_LISTENS_MAX
};

static uint64_t tx_full_drops(const struct worker_hook *hook, const struct worker *worker)
{
	uint64_t drops = 0;

	for (unsigned port = 0; port < hook->port_count; port++)
		drops += worker->counters[port].reasons[DROP_TX_FULL];
	return drops;
}

static unsigned send_datagrams(const struct iperf3_udp_worker *caller, struct rte_mbuf **packets,
                               unsigned count)
{
	const struct worker_hook *hook = caller->context;
	struct worker *worker = hook->datapath->workers[caller->index];
	uint64_t before = tx_full_drops(hook, worker);

	local_send(worker, packets, count);
	return tx_full_drops(hook, worker) - before;
}

static struct route_metrics metrics_of(const struct worker *worker, uint8_t protocol,
                                       struct endpoint local, struct endpoint peer, uint16_t origin)
{
	const struct flow_tuple reply = {.source = local.address,
	                                 .destination = peer.address,
	                                 .source_port = local.port,
	                                 .destination_port = peer.port,
	                                 .protocol = protocol};

	return local_metrics(worker, &reply, origin);
}

static unsigned datagram_mtu(const struct iperf3_udp_worker *caller, const struct endpoint *local,
                             const struct endpoint *peer, uint16_t origin)
{
	const struct worker_hook *hook = caller->context;

	return metrics_of(hook->datapath->workers[caller->index], IPPROTO_UDP, *local, *peer,
	                  origin)
	        .mtu;
}

static struct iperf3_udp_worker iperf3_worker(struct worker_hook *hook,
                                              const struct udp_entry *entry, unsigned worker,
                                              uint64_t now)
{
	return (struct iperf3_udp_worker){.index = worker,
	                                  .now = now,
	                                  .counters = &entry->counters[worker],
	                                  .context = hook,
	                                  .send = send_datagrams,
	                                  .mtu = datagram_mtu};
}

static bool take_datagram(struct worker_hook *hook, const struct udp_table *udp, unsigned worker,
                          const struct rte_mbuf *packet, uint64_t now)
{
	bool verify = !(packet->ol_flags & RTE_MBUF_F_RX_L4_CKSUM_GOOD);

	for (unsigned i = 0; i < udp->iperf3_count; i++) {
		struct iperf3_udp_worker caller = iperf3_worker(hook, &udp->iperf3[i], worker, now);

		if (iperf3_udp_take(udp->iperf3[i].iperf3, &caller, packet, verify))
			return true;
	}
	return udp->count > 0 && udp_discard(udp, worker, packet, verify);
}

/* A packet has a good verdict here only if its NIC can be believed. */
static void overrule_checksum(const struct worker_hook *hook, struct rte_mbuf *packet)
{
	if (hook->checksums == CHECKSUMS_AUTO)
		return;
	packet->ol_flags &= ~RTE_MBUF_F_RX_L4_CKSUM_MASK;
	if (hook->checksums == CHECKSUMS_TRUSTED)
		packet->ol_flags |= RTE_MBUF_F_RX_L4_CKSUM_GOOD;
}

static unsigned take(void *context, unsigned worker, struct rte_mbuf **packets, unsigned count,
                     uint64_t now)
{
	struct worker_hook *hook = context;
	const struct udp_table *udp = atomic_load_explicit(&hook->udp, memory_order_acquire);
	struct sockrx_worker *tcp = sockrx_worker(hook->stack, worker);
	struct rte_mbuf *segments[LOCAL_OFFER_MAX];
	unsigned taken = 0, left = 0;

	for (unsigned i = 0; i < count; i++) {
		struct rte_mbuf *packet = packets[i];
		const uint64_t flags = packet->ol_flags;

		overrule_checksum(hook, packet);
		if (sockrx_owns(hook->stack, packet)) {
			segments[taken++] = packet;
		} else if (udp != NULL && take_datagram(hook, udp, worker, packet, now)) {
			rte_pktmbuf_free(packet);
		} else {
			packet->ol_flags = flags;
			packets[left++] = packet;
		}
	}
	if (taken > 0) {
		/* A port whose MTU has been raised has a pool of larger mbufs. */
		sockrx_offer_pool(tcp, segments[0]->pool);
		sockrx_input(tcp, segments, taken, now);
	}
	return left;
}

static enum service_claim claim_of_udp(const struct udp_table *udp, const struct ip_packet *packet)
{
	enum service_claim claim = CLAIM_NONE;

	for (unsigned i = 0; claim == CLAIM_NONE && i < udp->iperf3_count; i++)
		claim = iperf3_udp_claim(udp->iperf3[i].iperf3, packet);
	return claim != CLAIM_NONE ? claim : udp_discard_claim(udp, packet);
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

static enum service_claim claim(void *context, unsigned worker, const struct iface *in,
                                const struct ip_packet *packet)
{
	const struct worker_hook *hook = context;
	const struct udp_table *udp = atomic_load_explicit(&hook->udp, memory_order_acquire);

	if (service_vrf_of_arrival(hook->calls.vrfs,
	                           &hook->datapath->workers[0]->forwarder.fib->ifaces, in,
	                           packet) == NOT_OFFERED)
		return CLAIM_NONE;
	if (packet->transport.protocol != IPPROTO_UDP)
		return claim_of_tcp(hook, worker, packet);
	return udp != NULL ? claim_of_udp(udp, packet) : CLAIM_NONE;
}

static bool poll_tcp_and_udp(void *context, unsigned worker, uint64_t now)
{
	struct worker_hook *hook = context;
	const struct udp_table *udp = atomic_load_explicit(&hook->udp, memory_order_acquire);
	bool worked = sockrx_poll(sockrx_worker(hook->stack, worker), now);

	for (unsigned i = 0; udp != NULL && i < udp->iperf3_count; i++) {
		struct iperf3_udp_worker caller = iperf3_worker(hook, &udp->iperf3[i], worker, now);

		worked |= iperf3_udp_poll(udp->iperf3[i].iperf3, &caller);
	}
	return worked;
}

static uint64_t deadline(void *context, unsigned worker)
{
	const struct worker_hook *hook = context;
	const struct udp_table *udp = atomic_load_explicit(&hook->udp, memory_order_acquire);
	uint64_t due = sockrx_deadline(sockrx_worker(hook->stack, worker));

	for (unsigned i = 0; udp != NULL && i < udp->iperf3_count; i++)
		due = RTE_MIN(due, iperf3_udp_deadline(udp->iperf3[i].iperf3, worker));
	return due;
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

static struct sockrx_route route(void *context, unsigned worker, const struct sockrx_address *local,
                                 const struct sockrx_address *peer, uint16_t port)
{
	const struct worker_hook *hook = context;
	struct route_metrics metrics =
		metrics_of(hook->datapath->workers[worker], IPPROTO_TCP,
	                   endpoint_from_sockrx(*local), endpoint_from_sockrx(*peer), port);

	return (struct sockrx_route){.mtu = metrics.mtu, .advmss = metrics.advmss};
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
		.route = route,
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
	hook->calls =
		(struct local_service){hook, take, poll_tcp_and_udp, deadline, claim, &hook->vrfs};
	hook->checksums = tcp->checksums;
	hook->port_count = ports;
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
	free(atomic_exchange(&hook->vrfs.listeners, NULL));
}
