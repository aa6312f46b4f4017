/* A worker's rounds, on fake ports that receive as a vector-mode ixgbe does. */
#include "fwd/path/datapath.h"
#include "path/lab.h"

enum {
	PORTS = 3,
	RING = 2048,
	LOCAL_RATE = 100,
};

static struct fake_port {
	struct rte_mbuf *arriving[RING], *sent[RING];
	unsigned arrived, taken, sent_count, tx_room;
	void *queues[WORKERS_MAX], *no_callbacks[WORKERS_MAX];
} fakes[PORTS];

static struct lab lab;
static struct port ports[PORTS];
static struct datapath datapath;
static struct datapath_settings settings;

static uint16_t fake_receive(void *queue, struct rte_mbuf **packets, uint16_t wanted)
{
	struct fake_port *fake = queue;
	unsigned count = RTE_MIN(RTE_MIN(wanted & ~3u, 32u), fake->arrived - fake->taken);

	memcpy(packets, &fake->arriving[fake->taken], count * sizeof(struct rte_mbuf *));
	fake->taken += count;
	return count;
}

static uint16_t fake_transmit(void *queue, struct rte_mbuf **packets, uint16_t count)
{
	struct fake_port *fake = queue;

	count = RTE_MIN(count, fake->tx_room);
	memcpy(&fake->sent[fake->sent_count], packets, count * sizeof(struct rte_mbuf *));
	fake->sent_count += count;
	fake->tx_room -= count;
	return count;
}

static void set_up(void)
{
	lab_open(&lab);
	settings = (struct datapath_settings){
		.worker_count = 1, .variant = forward_variant_find(NULL), .polling.burst = 64};
	for (int class = 0; class < PUNT_CLASSES; class ++)
		settings.punt_rates[class] = class == CLASS_LOCAL ? LOCAL_RATE : 1000000;
	for (unsigned i = 0; i < PORTS; i++) {
		fakes[i].tx_room = RING;
		for (unsigned queue = 0; queue < WORKERS_MAX; queue++)
			fakes[i].queues[queue] = &fakes[i];
		rte_eth_fp_ops[i].rx_pkt_burst = fake_receive;
		rte_eth_fp_ops[i].tx_pkt_burst = fake_transmit;
		rte_eth_fp_ops[i].rxq = rte_eth_fp_ops[i].txq =
			(struct rte_ethdev_qdata){fakes[i].queues, fakes[i].no_callbacks};
		ports[i] = (struct port){
			.running = true, .ethdev = i, .pool = lab.pool, .terms = {1, 1, 256, 256}};
	}
}

static void tear_down(void)
{
	datapath_destroy(&datapath);
	for (unsigned i = 0; i < PORTS; i++)
		rte_pktmbuf_free_bulk(fakes[i].sent, fakes[i].sent_count);
	lab_close(&lab);
}

TestSuite(worker, .init = set_up, .fini = tear_down);

static struct worker *start(void)
{
	struct error error;

	cr_assert_eq(datapath_init(&datapath, &settings, ports, PORTS, lab.fib, &error), 0);
	datapath.ingress[0] = lab.ingress;
	return datapath.workers[0];
}

/* Each packet carries its number as its source port. */
static void arrive(unsigned count, struct packet_spec spec)
{
	for (struct fake_port *fake = &fakes[0]; count > 0; count--) {
		spec.source_port = fake->arrived;
		fake->arriving[fake->arrived++] = lab_packet(&lab, spec);
	}
}

static unsigned run_until_idle(struct worker *worker)
{
	unsigned rounds = 0;

	while (worker_round(worker))
		rounds++;
	return rounds;
}

static unsigned drain(struct frame_queue *queue)
{
	const struct queued_frame *frame;
	unsigned count = 0;

	for (; (frame = frame_queue_peek(queue)) != NULL; count++)
		frame_queue_pop(queue, frame);
	return count;
}

static void assert_in_order(const struct fake_port *fake)
{
	for (unsigned i = 1; i < fake->sent_count; i++) {
		if (read_be16(frame_of(fake->sent[i - 1]) + IPV4_PAYLOAD) >=
		    read_be16(frame_of(fake->sent[i]) + IPV4_PAYLOAD))
			cr_assert_fail("packet %u is out of order", i);
	}
}

Test(worker, every_burst_size_keeps_order_on_a_driver_that_gives_nothing_under_4)
{
	struct worker *worker = start();

	for (unsigned burst = 1; burst <= BURST_MAX; burst++) {
		for (unsigned i = 0; i < 200; i++) {
			arrive(2, (struct packet_spec){.to = "198.19.0.9"});
			arrive(1, (struct packet_spec){.to = "198.18.9.9"});
		}
		worker->burst_size = burst;
		cr_assert_eq(run_until_idle(worker), (600 + burst - 1) / burst, "burst %u", burst);
		for (unsigned port = 1; port < PORTS; port++) {
			cr_assert_eq(fakes[port].sent_count, port == 1 ? 400 : 200);
			assert_in_order(&fakes[port]);
			rte_pktmbuf_free_bulk(fakes[port].sent, fakes[port].sent_count);
			fakes[port].sent_count = 0;
			fakes[port].tx_room = RING;
		}
		fakes[0].arrived = fakes[0].taken = 0;
	}
}

Test(worker, a_lone_packet_leaves_in_the_round_that_finds_it)
{
	struct worker *worker = start();

	arrive(1, (struct packet_spec){.to = "2001:db8:100::9"});
	cr_assert(worker_round(worker));
	cr_assert_eq(fakes[1].sent_count, 1);
}

Test(worker, when_the_nic_takes_10_of_32_the_other_22_are_counted_and_freed)
{
	struct worker *worker = start();

	fakes[1].tx_room = 10;
	arrive(32, (struct packet_spec){.to = "198.19.0.9"});
	run_until_idle(worker);
	cr_assert_eq(worker->counters[0].received, 32);
	cr_assert_eq(worker->counters[1].sent, 10);
	cr_assert_eq(worker->counters[1].reasons[DROP_TX_FULL], 22);
	cr_assert_eq(rte_mempool_in_use_count(lab.pool), 10);
}

Test(worker, a_port_that_is_down_or_stopped_passes_nothing)
{
	struct worker *worker = start();

	ports[1].running = false;
	arrive(5, (struct packet_spec){.to = "198.19.0.9"});
	run_until_idle(worker);
	cr_assert_eq(worker->counters[1].reasons[DROP_PORT_DOWN], 5);

	datapath.ingress[0] = (struct ingress){0};
	arrive(7, (struct packet_spec){.to = "198.18.9.9"});
	run_until_idle(worker);
	cr_assert_eq(worker->counters[0].reasons[DROP_PORT_DOWN], 7);
	cr_assert_eq(fakes[1].sent_count + fakes[2].sent_count, 0);
}

Test(worker, a_flood_in_one_class_leaves_the_others_their_queues_and_holds_no_mbuf)
{
	struct worker *worker = start();
	struct frame_queue *queues = datapath.exchange->to_linux[0];
	const counter_t *counted = worker->counters[0].reasons;
	unsigned local, expired;

	arrive(600, (struct packet_spec){.to = "198.18.0.1"});
	arrive(600, (struct packet_spec){.to = "198.19.0.9", .ttl = 1, .ip_length = 1500});
	arrive(3, (struct packet_spec){.to = "224.0.0.5", .protocol = 89});
	arrive(4, (struct packet_spec){.to = "198.19.0.9"});
	run_until_idle(worker);
	cr_assert_eq(rte_mempool_in_use_count(lab.pool), 4);
	cr_assert_eq(drain(&queues[CLASS_ROUTING]), 3);

	local = drain(&queues[CLASS_LOCAL]);
	cr_assert(local >= LOCAL_RATE / 10 && local < 600, "the policer passed %u", local);
	cr_assert_eq(local + counted[DROP_EXCESS_LOCAL], 600);
	expired = drain(&queues[CLASS_ICMP_ERROR]);
	cr_assert_eq(expired, FRAME_QUEUE_BYTES / 1520);
	cr_assert_eq(expired + counted[DROP_EXCESS_ICMP_ERROR], 600);
}

static void linux_sends(unsigned port, unsigned length)
{
	struct frame_queue *queue = &datapath.exchange->from_linux[port];
	struct queued_frame *frame = frame_queue_reserve(queue, length);

	frame->length = length;
	memset(frame->bytes, 0xab, length);
	frame_queue_push(queue, frame);
}

Test(worker, frames_from_linux_are_sent_or_counted)
{
	struct worker *worker = start();
	struct rte_mbuf *all[RING * 2];
	unsigned hoarded;

	linux_sends(1, 42);
	linux_sends(1, QUEUED_FRAME_MAX);
	run_until_idle(worker);
	cr_assert(fakes[1].sent_count == 1 && fakes[1].sent[0]->pkt_len == 42 &&
	          frame_of(fakes[1].sent[0])[41] == 0xab);
	cr_assert_eq(worker->counters[1].reasons[DROP_GIANT], 1);

	hoarded = rte_mempool_avail_count(lab.pool);
	cr_assert_eq(rte_pktmbuf_alloc_bulk(lab.pool, all, hoarded), 0);
	linux_sends(1, 42);
	run_until_idle(worker);
	rte_pktmbuf_free_bulk(all, hoarded);
	cr_assert_eq(worker->counters[1].reasons[DROP_NO_MBUF], 1);
	cr_assert_eq(worker->counters[1].from_linux, 3);
}

Test(worker, a_tick_takes_no_more_than_the_quota)
{
	struct worker *worker;

	settings.polling.hz = 1000;
	worker = start();
	arrive(300, (struct packet_spec){.to = "198.19.0.9"});
	worker_tick(worker);
	run_until_idle(worker);
	cr_assert_eq(fakes[1].sent_count, 256);
	worker_tick(worker);
	run_until_idle(worker);
	cr_assert_eq(fakes[1].sent_count, 300);
}

Test(worker, queues_are_shared_evenly_among_the_workers_on_a_ports_node)
{
	static const unsigned expected[] = {3, 2, 3, 0};

	settings.worker_count = 4;
	memcpy(settings.nodes, (unsigned[]){0, 0, 1, 2}, 4 * sizeof(unsigned));
	ports[0].terms.rx_queues = 4;
	ports[1].terms.rx_queues = 3;
	ports[1].node = 1;
	start();
	for (unsigned i = 0; i < settings.worker_count; i++) {
		const struct worker *worker = datapath.workers[i];

		cr_assert_eq(worker->queue_count, expected[i]);
		for (unsigned queue = 0; queue < worker->queue_count; queue++)
			cr_assert_eq(worker->queues[queue].rx.port->node, settings.nodes[i]);
	}
}
