/* An idle worker's sleeps, on the virtual clock. */
#include <poll.h>

#include <criterion/criterion.h>

#include "fwd/worker/rest.h"
#include "path/rig.h"

#define MILLISECOND NANOSECONDS_PER_MILLISECOND

static void open_with_virtual_ports(void)
{
	rig_open();
	for (unsigned i = 0; i < PORTS; i++)
		rig.ports[i].is_virtual = true;
}

TestSuite(rest, .init = open_with_virtual_ports, .fini = rig_close);

static uint64_t last_nap, longest_nap, timer = UINT64_MAX, fired_at;

int sleep_virtually(struct pollfd *waits, nfds_t count, const struct timespec *timeout,
                    const sigset_t *mask) __asm__("__wrap_ppoll");

int sleep_virtually(struct pollfd *waits __rte_unused, nfds_t count __rte_unused,
                    const struct timespec *timeout, const sigset_t *mask __rte_unused)
{
	struct rte_rcu_qsbr *rcu = rig.worker->rcu;

	if (!rig.worker->bell.armed)
		cr_assert_fail("nothing could wake it");
	if (!rte_rcu_qsbr_check(rcu, rte_rcu_qsbr_start(rcu), false))
		cr_assert_fail("it holds up RCU");
	last_nap = timeout->tv_sec * NANOSECONDS_PER_SECOND + timeout->tv_nsec;
	longest_nap = RTE_MAX(longest_nap, last_nap);
	rig.now += last_nap;
	return 0;
}

/* Runs the worker's loop, in which a round takes a microsecond. Returns how often it slept. */
static unsigned run_for(uint64_t duration)
{
	unsigned naps = 0;

	for (uint64_t end = rig.now + duration; rig.now < end; rig.now += 1000) {
		uint64_t before = rig.now;

		if (worker_round(rig.worker, rig.now))
			rest_end(rig.worker);
		else
			rest(rig.worker);
		naps += rig.now != before;
	}
	return naps;
}

static bool fire_timer(void *context __rte_unused, unsigned worker __rte_unused, uint64_t now)
{
	if (now < timer)
		return false;
	fired_at = now;
	timer = UINT64_MAX;
	return true;
}

static uint64_t tell_timer(void *context __rte_unused, unsigned worker __rte_unused)
{
	return timer;
}

Test(rest, naps_are_shorter_than_the_ring_takes_to_fill_until_a_silence)
{
	rig_start();
	run_for(9 * MILLISECOND);
	cr_assert(last_nap > 0 && last_nap < port_fill_nanoseconds(&rig.ports[0]));
	cr_assert_not(rig.worker->awaits_interrupts);
	run_for(10 * MILLISECOND);
	cr_assert_eq(run_for(1000 * (MILLISECOND + 1000)), 1000);
	cr_assert(rig.worker->awaits_interrupts);

	rig_arrive(0, 1, (struct packet_spec){.to = "198.19.0.9"});
	run_for(MILLISECOND);
	cr_assert_eq(rig_collect(1), 1);
	cr_assert_lt(last_nap, port_fill_nanoseconds(&rig.ports[0]));
	cr_assert_not(rig.worker->awaits_interrupts);
}

Test(rest, only_interrupts_that_have_been_seen_on_every_queue_are_relied_on)
{
	rig_start();
	for (unsigned i = 0; i < rig.worker->queue_count; i++) {
		run_for(50 * MILLISECOND);
		cr_assert_eq(last_nap, MILLISECOND);
		rig.worker->queues[i].has_interrupted = true;
	}
	run_for(50 * MILLISECOND);
	cr_assert_eq(last_nap, 20 * MILLISECOND);
}

Test(rest, spinning_never_sleeps)
{
	rig.settings.polling.spin = true;
	rig_start();
	cr_assert_eq(run_for(30 * MILLISECOND), 0);
}

Test(rest, with_hz_it_sleeps_once_a_tick)
{
	rig.settings.polling.hz = 200;
	rig_start();
	cr_assert_eq(run_for(NANOSECONDS_PER_SECOND), 200);
}

Test(rest, a_timer_fires_on_time_in_the_longest_naps_and_between_ticks)
{
	static const struct local_service service = {.poll = fire_timer, .deadline = tell_timer};

	rig_start();
	rig.worker->service = &service;
	for (unsigned hz = 0; hz <= 1; hz++) {
		uint64_t due = rig.now + 123456789;

		timer = due;
		datapath_set_polling(&rig.datapath, (struct polling){.burst = 64, .hz = hz});
		run_for(200 * MILLISECOND);
		cr_assert(fired_at >= due && fired_at <= due + 1000, "with hz %u", hz);
	}
}

Test(rest, a_change_of_settings_just_before_a_nap_cancels_it)
{
	rig.settings.polling.hz = 1;
	rig_start();
	worker_round(rig.worker, rig.now);
	datapath_set_polling(&rig.datapath, (struct polling){.burst = 64});
	rest(rig.worker);
	cr_assert_eq(last_nap, 0);
}

static void make_nic(unsigned port, uint32_t megabits, unsigned descriptors)
{
	rig.ports[port].is_virtual = false;
	rig.ports[port].megabits = megabits;
	rig.ports[port].negotiated.rx_descriptors = descriptors;
}

/* Runs through a silence, and returns how many frames could come in its longest nap and waking. */
static uint64_t frames_while_asleep(uint32_t megabits)
{
	const uint64_t wake_up = 50000, frame_bits = 672;

	longest_nap = 0;
	run_for(40 * MILLISECOND);
	return longest_nap == 0 ? 0 : (longest_nap + wake_up) * megabits / 1000 / frame_bits;
}

Test(rest, a_nic_among_virtual_ports_never_overflows_at_any_speed_or_ring_size)
{
	static const uint32_t speeds[] = {100, 1000, 10000, 25000, 100000, 1000};

	make_nic(1, 100, 64);
	rig_start();
	for (unsigned descriptors = 64; descriptors <= 4096; descriptors *= 4) {
		for (unsigned i = 0; i < RTE_DIM(speeds); i++) {
			make_nic(1, speeds[i], descriptors);
			cr_assert_leq(frames_while_asleep(speeds[i]), descriptors,
			              "%u at %u Mbit/s", descriptors, speeds[i]);
		}
	}
}

Test(rest, the_nic_that_fills_soonest_sets_the_nap)
{
	make_nic(0, 1000, 1024);
	make_nic(1, 10000, 1024);
	make_nic(2, 10000, 4096);
	rig_start();
	cr_assert_leq(frames_while_asleep(10000), 1024);
	cr_assert_gt(longest_nap, 0);
}

Test(rest, a_nic_of_unknown_speed_is_taken_for_a_fast_one)
{
	make_nic(0, 0, 4096);
	rig_start();
	cr_assert_leq(frames_while_asleep(100000), 4096);
}

Test(rest, interrupts_from_a_driver_not_known_to_be_good_do_not_lengthen_naps)
{
	make_nic(0, 10000, 1024);
	rig_start();
	for (unsigned i = 0; i < rig.worker->queue_count; i++)
		rig.worker->queues[i].has_interrupted = true;
	cr_assert_leq(frames_while_asleep(10000), 1024);
}

Test(rest, hz_sets_the_nap_on_a_nic_too)
{
	make_nic(0, 10000, 1024);
	rig.settings.polling.hz = 200;
	rig_start();
	cr_assert_eq(run_for(NANOSECONDS_PER_SECOND), 200);
}
