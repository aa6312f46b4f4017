#include <criterion/criterion.h>

#include "fwd/worker/dispatch.h"
#include "path/rig.h"

TestSuite(worker, .init = rig_open, .fini = rig_close);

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
	rig_start();
	for (unsigned burst = 1; burst <= BURST_MAX; burst++) {
		for (unsigned i = 0; i < 200; i++) {
			rig_arrive(0, 2, (struct packet_spec){.to = "198.19.0.9"});
			rig_arrive(0, 1, (struct packet_spec){.to = "198.18.9.9"});
		}
		datapath_set_polling(&rig.datapath, (struct polling){.burst = burst});
		cr_assert_eq(rig_run(), (600 + burst - 1) / burst, "burst %u", burst);
		for (unsigned port = 1; port < PORTS; port++) {
			assert_in_order(&rig.fakes[port]);
			cr_assert_eq(rig_collect(port), port == 1 ? 400 : 200);
		}
		rig.fakes[0].arrived = rig.fakes[0].taken = 0;
	}
}

Test(worker, a_lone_packet_leaves_in_the_round_that_finds_it)
{
	rig_start();
	rig_arrive(0, 1, (struct packet_spec){.to = "2001:db8:100::9"});
	cr_assert(worker_round(rig.worker, rig.now));
	cr_assert_eq(rig.fakes[1].sent_count, 1);
}

Test(worker, when_the_nic_takes_10_of_32_the_other_22_are_counted_and_freed)
{
	rig_start();
	rig.fakes[1].tx_room = 10;
	rig_arrive(0, 32, (struct packet_spec){.to = "198.19.0.9"});
	rig_run();
	cr_assert_eq(rig.worker->counters[0].received, 32);
	cr_assert_eq(rig.worker->counters[1].sent, 10);
	cr_assert_eq(rig.worker->counters[1].reasons[DROP_TX_FULL], 22);
	cr_assert_eq(rte_mempool_in_use_count(rig.lab.pool), 10);
}

Test(worker, a_port_that_is_down_or_stopped_passes_nothing)
{
	rig_start();
	rig.ports[1].running = false;
	rig_arrive(0, 5, (struct packet_spec){.to = "198.19.0.9"});
	rig_run();
	cr_assert_eq(rig.worker->counters[1].reasons[DROP_PORT_DOWN], 5);

	cr_assert_eq(iface_set(&rig.lab.fib->ifaces, &(struct iface){.port = 0}), 0);
	rig_arrive(0, 7, (struct packet_spec){.to = "198.18.9.9"});
	rig_run();
	cr_assert_eq(rig.worker->counters[0].reasons[DROP_PORT_DOWN], 7);
	cr_assert_eq(rig.fakes[1].sent_count + rig.fakes[2].sent_count, 0);
}

/* A round in which so many frames are punted. Returns whether it woke the punt thread. */
static bool round_wakes(enum reason reason, unsigned count)
{
	struct doorbell *bell = &rig.worker->exchange->punt_bell;
	struct fake_port *fake = &rig.fakes[0];
	verdict_t verdicts[DISPATCH_SLICE];

	memset(verdicts, verdict_of_reason(reason), sizeof(verdicts));
	doorbell_arm(bell);
	rig_arrive(0, count, (struct packet_spec){.to = "198.18.0.1"});
	if (count > 0)
		dispatch_slice(rig.worker, 0, fake->arriving, verdicts, count);
	fake->arrived = 0;
	worker_round(rig.worker, rig.now);
	return !bell->armed;
}

Test(worker, a_bulk_transfer_wakes_the_punt_thread_when_it_pauses_or_has_filled_a_turn)
{
	rig_start();
	punt_exchange_set_rate(rig.worker->exchange, CLASS_CONNECTION, PUNT_RATE_MAX,
	                       NANOSECONDS_PER_SECOND);
	cr_assert(round_wakes(PUNT_CONNECTION, BULK_FRAMES_MIN - 1));
	cr_assert_not(round_wakes(PUNT_CONNECTION, BULK_FRAMES_MIN));
	cr_assert(round_wakes(PUNT_CONNECTION, 0));
	cr_assert_not(round_wakes(PUNT_CONNECTION, 0));

	for (unsigned frames = DISPATCH_SLICE; frames <= BULK_FRAMES_MAX; frames += DISPATCH_SLICE)
		cr_assert_eq(round_wakes(PUNT_CONNECTION, DISPATCH_SLICE),
		             frames == BULK_FRAMES_MAX);
	cr_assert_not(round_wakes(PUNT_CONNECTION, BULK_FRAMES_MIN));
	cr_assert(round_wakes(PUNT_LOCAL, BULK_FRAMES_MIN), "another class never waits");
}

Test(worker, a_flood_in_one_class_leaves_the_others_their_queues_and_holds_no_mbuf)
{
	unsigned expired;

	rig_start();
	rig_arrive(0, 600, (struct packet_spec){.to = "198.18.0.1"});
	rig_arrive(0, 600, (struct packet_spec){.to = "198.19.0.9", .ttl = 1, .ip_length = 1500});
	rig_arrive(0, 3, (struct packet_spec){.to = "224.0.0.5", .protocol = 89});
	rig_arrive(0, 4, (struct packet_spec){.to = "198.19.0.9"});
	rig_run();
	cr_assert_eq(rte_mempool_in_use_count(rig.lab.pool), 4);
	cr_assert_eq(rig_drain(CLASS_ROUTING), 3);

	cr_assert_eq(rig_drain(CLASS_LOCAL), LOCAL_RATE / 10);
	cr_assert_eq(rig.worker->counters[0].reasons[DROP_EXCESS_LOCAL], 600 - LOCAL_RATE / 10);
	expired = rig_drain(CLASS_ICMP_ERROR);
	cr_assert_eq(expired, FRAME_QUEUE_BYTES / 1520);
	cr_assert_eq(expired + rig.worker->counters[0].reasons[DROP_EXCESS_ICMP_ERROR], 600);
}

static void linux_sends(unsigned port, unsigned length)
{
	struct frame_queue *queue = &rig.datapath.exchange->from_linux[port];
	struct queued_frame *frame = frame_queue_reserve(queue, length);

	frame->length = length;
	memset(frame->bytes, 0xab, length);
	frame_queue_push(queue, frame);
}

Test(worker, frames_from_linux_are_sent_or_counted)
{
	struct rte_mbuf *all[RING * 2];
	unsigned hoarded;

	rig_start();
	linux_sends(1, 42);
	linux_sends(1, QUEUED_FRAME_MAX);
	rig_run();
	cr_assert(rig.fakes[1].sent_count == 1 && rig.fakes[1].sent[0]->pkt_len == 42 &&
	          frame_of(rig.fakes[1].sent[0])[41] == 0xab);
	cr_assert_eq(rig.worker->counters[1].reasons[DROP_GIANT], 1);

	hoarded = rte_mempool_avail_count(rig.lab.pool);
	cr_assert_eq(rte_pktmbuf_alloc_bulk(rig.lab.pool, all, hoarded), 0);
	linux_sends(1, 42);
	rig_run();
	rte_pktmbuf_free_bulk(all, hoarded);
	cr_assert_eq(rig.worker->counters[1].reasons[DROP_NO_MBUF], 1);
	cr_assert_eq(rig.worker->counters[1].from_linux, 3);
}

Test(worker, queues_are_shared_evenly_among_the_workers_on_a_ports_node)
{
	static const unsigned expected[] = {3, 2, 3, 0};

	rig.settings.worker_count = 4;
	memcpy(rig.settings.nodes, (unsigned[]){0, 0, 1, 2}, 4 * sizeof(unsigned));
	rig.ports[0].negotiated.rx_queues = 4;
	rig.ports[1].negotiated.rx_queues = 3;
	rig.ports[1].node = 1;
	rig_start();
	for (unsigned i = 0; i < rig.settings.worker_count; i++) {
		const struct worker *worker = rig.datapath.workers[i];

		cr_assert_eq(worker->queue_count, expected[i]);
		for (unsigned queue = 0; queue < worker->queue_count; queue++)
			cr_assert_eq(worker->queues[queue].rx.port->node, rig.settings.nodes[i]);
	}
}

Test(worker, linux_gets_its_frames_out_while_transit_fills_the_ring)
{
	static struct fake_port linux_queue = {.tx_room = RING};

	rig.ports[1].negotiated.has_linux_queue = true;
	rig.fakes[1].queues[1] = &linux_queue;
	rig.fakes[1].tx_room = 0;
	rig_start();
	linux_sends(1, 42);
	rig_arrive(0, 10, (struct packet_spec){.to = "198.19.0.1"});
	rig_run();
	cr_assert_eq((uint64_t)rig.worker->counters[1].reasons[DROP_TX_FULL], 10);
	cr_assert_eq(linux_queue.sent_count, 1);
	rte_pktmbuf_free(linux_queue.sent[0]);
}
