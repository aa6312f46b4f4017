/* Held packets leave when all that was punted before them has come back from Linux and left. */
#include <criterion/criterion.h>

#include "path/rig.h"

TestSuite(hold, .init = rig_open, .fini = rig_close);

enum {
	OUT = 1,
};

/* As the flow stage does with packets of flows that are fresh. */
static void hold_all(const struct forwarder *forwarder, const struct iface *port __rte_unused,
                     struct burst *burst)
{
	for (unsigned i = 0; i < burst->count; i++) {
		*held_note(burst->packets[i]) = (struct held_note){OUT, forwarder->tickets.open};
		burst->verdicts[i] = VERDICT_HELD;
	}
}

static struct punt_flush *start(void)
{
	rig_start();
	rig.worker->forward = hold_all;
	return &rig.datapath.exchange->flushes[0];
}

static void arrive(unsigned count, uint16_t size)
{
	rig_arrive(0, count, (struct packet_spec){"198.19.0.1", .ip_length = size});
	rig_run();
}

static void assert_in_order(unsigned first, unsigned count)
{
	cr_assert_eq(rig.fakes[OUT].sent_count, first + count);
	for (unsigned i = 0; i < count; i++)
		cr_assert_eq(read_be16(frame_of(rig.fakes[OUT].sent[first + i]) + IPV4_PAYLOAD), i);
}

Test(hold, packets_wait_for_their_own_flush_and_for_linuxs_frames)
{
	struct punt_flush *flush = start();
	struct frame_queue *from_linux = &rig.datapath.exchange->from_linux[OUT];

	arrive(8, 64);
	arrive(4, 64);
	cr_assert(flush->asked == 1 && rig.fakes[OUT].sent_count == 0);
	for (int i = 0; i < 100; i++) {
		struct queued_frame *frame = frame_queue_reserve(from_linux, 60);

		*frame = (struct queued_frame){60, OUT};
		frame_queue_push(from_linux, frame);
	}
	flush->done = 1;
	rig_run();
	assert_in_order(100, 8);
	cr_assert_eq(flush->asked, 2);
	flush->done = 2;
	rig_run();
	assert_in_order(100, 12);
	cr_assert(flush->asked == 2 && rig.worker->hold.phase == HOLD_IDLE);
}

Test(hold, a_full_queue_or_a_stuck_punt_thread_loses_no_packet)
{
	start();
	arrive(1, 64);
	rig.now += NANOSECONDS_PER_SECOND;
	rig_run();
	assert_in_order(0, 1);
	arrive(60, 9000);
	cr_assert_gt(rig.fakes[OUT].sent_count, 1);
	rig.now += NANOSECONDS_PER_SECOND;
	rig_run();
	assert_in_order(0, 61);
}
