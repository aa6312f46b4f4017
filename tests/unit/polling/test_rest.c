/* An idle worker's sleeps, on the virtual clock. */
#include <poll.h>

#include <criterion/criterion.h>

#include "fwd/path/rest.h"
#include "path/rig.h"

#define MILLISECOND NANOSECONDS_PER_MILLISECOND

TestSuite(rest, .init = rig_open, .fini = rig_close);

static uint64_t last_nap, timer = UINT64_MAX, fired_at;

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
