/* Diagnoses of limits that resemble others. */
#include <criterion/criterion.h>

#include "fwd/worker/diagnosis.h"

/* Both workers are always busy, and neither has mostly full bursts. */
static struct window busy(void)
{
	return (struct window){
		.seconds = 1,
		.polling.burst = 64,
		.port_count = 2,
		.worker_count = 2,
		.ports = {{"em0", 1, 256, .received = 9000000},
	                  {"em1", 2, 256, .received = 6000000}},
		.workers = {{.load = 0.99, .received = 12000000, .backlogged = 9000000},
	                    {.load = 0.99, .received = 3000000, .backlogged = 1000}},
	};
}

Test(limits, a_quieter_port_does_not_hide_that_its_worker_is_saturated)
{
	struct window window = busy();

	window.ports[0].missed = 20000000;
	cr_assert_str_eq(diagnose(&window).text,
	                 "worker 0 is saturated at 12000 kpps; add cpus, and rx_queues for them");
}

Test(limits, a_burst_larger_than_the_ring_does_not_hide_it_either)
{
	struct window window = busy();

	window.polling.burst = 512;
	window.worker_count = 1;
	window.workers[0].backlogged = 0;
	window.ports[0].missed = 20000000;
	cr_assert_str_eq(diagnose(&window).limit, "worker");
}

Test(limits, a_busy_worker_that_misses_a_few_is_not_saturated)
{
	struct window window = busy();

	window.ports[0].missed = 5000;
	cr_assert_str_eq(diagnose(&window).limit, "ring");
}

Test(limits, raising_hz_is_not_advised_when_most_ticks_are_missed)
{
	struct window window = busy();

	window.worker_count = 0;
	window.polling.hz = 500000;
	window.polling.quota = 2;
	window.ports[0].visits = window.ports[0].quota_hits = 40000;
	cr_assert_str_eq(diagnose(&window).text,
	                 "em0: capped by hz × quota at 1000 kpps, and meets only 40000 ticks a "
	                 "second; raise quota, or set idle = spin");
}
