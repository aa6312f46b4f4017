#include "path/rig.h"

struct rig rig;

static uint16_t fake_receive(void *queue, struct rte_mbuf **packets, uint16_t wanted)
{
	struct fake_port *fake = queue;
	unsigned count = RTE_MIN(RTE_MIN(wanted & ~3u, 32u), fake->arrived - fake->taken);

	for (unsigned i = 0; i < count; i++)
		packets[i] = fake->arriving[fake->taken++ % RING];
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

void rig_open(void)
{
	lab_open(&rig.lab);
	rig.now = NANOSECONDS_PER_SECOND;
	rig.settings = (struct datapath_settings){
		.worker_count = 1, .variant = forward_variant_find(NULL), .polling.burst = 64};
	for (int class = 0; class < PUNT_CLASSES; class ++)
		rig.settings.punt_rates[class] = class == CLASS_LOCAL ? LOCAL_RATE : 1000000;
	for (unsigned i = 0; i < PORTS; i++) {
		struct fake_port *fake = &rig.fakes[i];

		fake->tx_room = RING;
		for (unsigned queue = 0; queue < WORKERS_MAX; queue++)
			fake->queues[queue] = fake;
		rte_eth_fp_ops[i].rx_pkt_burst = fake_receive;
		rte_eth_fp_ops[i].tx_pkt_burst = fake_transmit;
		rte_eth_fp_ops[i].rxq = rte_eth_fp_ops[i].txq =
			(struct rte_ethdev_qdata){fake->queues, fake->no_callbacks};
		rig.ports[i] = (struct port){.running = true,
		                             .ethdev = i,
		                             .pool = rig.lab.pool,
		                             .negotiated = {.rx_queues = 1,
		                                            .tx_queues = 1,
		                                            .rx_descriptors = DESCRIPTORS,
		                                            .tx_descriptors = DESCRIPTORS}};
	}
}

void rig_close(void)
{
	if (rig.worker != NULL)
		rte_rcu_qsbr_thread_offline(rig.worker->rcu, rig.worker->index);
	datapath_destroy(&rig.datapath);
	for (unsigned i = 0; i < PORTS; i++) {
		struct fake_port *fake = &rig.fakes[i];

		rig_collect(i);
		while (fake->taken != fake->arrived)
			rte_pktmbuf_free(fake->arriving[fake->taken++ % RING]);
	}
	lab_close(&rig.lab);
}

void rig_start(void)
{
	struct error error;

	RTE_VERIFY(datapath_init(&rig.datapath, &rig.settings, rig.ports, PORTS, rig.lab.fib,
	                         &error) == 0);
	for (unsigned i = 0; i < PORTS; i++) {
		struct iface iface = rig.lab.iface;

		iface.port = i;
		iface.mtu = 1400;
		RTE_VERIFY(iface_set(&rig.lab.fib->ifaces, &iface) == 0);
	}
	rig.worker = rig.datapath.workers[0];
}

void rig_arrive(unsigned port, unsigned count, struct packet_spec spec)
{
	for (struct fake_port *fake = &rig.fakes[port]; count > 0; count--) {
		spec.source_port = fake->arrived;
		fake->arriving[fake->arrived++ % RING] = lab_packet(&rig.lab, spec);
	}
}

unsigned rig_run(void)
{
	unsigned rounds = 0;

	while (worker_round(rig.worker, rig.now))
		rounds++;
	return rounds;
}

unsigned rig_collect(unsigned port)
{
	struct fake_port *fake = &rig.fakes[port];
	unsigned count = fake->sent_count;

	rte_pktmbuf_free_bulk(fake->sent, count);
	fake->sent_count = 0;
	fake->tx_room = RING;
	return count;
}

unsigned rig_drain(enum punt_class class)
{
	struct frame_queue *queue = &rig.datapath.exchange->to_linux[0][class];
	const struct queued_frame *frame;
	unsigned count = 0;

	for (; (frame = frame_queue_peek(queue)) != NULL; count++)
		frame_queue_pop(queue, frame);
	return count;
}
