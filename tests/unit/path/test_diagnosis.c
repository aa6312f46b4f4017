#include <criterion/criterion.h>

#include "fwd/worker/diagnosis.h"

static struct window calm(void)
{
	return (struct window){
		.seconds = 2,
		.polling.burst = 64,
		.port_count = 2,
		.worker_count = 2,
		.ports = {{"em0", 1, 256, .received = 1000}, {"em1", 1, 256, .received = 1000}},
		.workers = {{.load = 0.1, .received = 1000}, {.load = 0.1, .received = 1000}},
	};
}

Test(diagnosis, a_worker_is_saturated_only_if_it_is_both_busy_and_behind)
{
	struct window window = calm();

	window.workers[1] =
		(struct worker_window){.load = 0.99, .received = 8000000, .backlogged = 100000};
	cr_assert_str_eq(diagnose(&window).limit, "none");
	window.workers[1].backlogged = 7900000;
	window.ports[1].missed = 5000;
	cr_assert_str_eq(diagnose(&window).text,
	                 "worker 1 is saturated at 4000 kpps; add cpus, and rx_queues for them");
	window.polling.burst = 1;
	cr_assert_str_eq(diagnose(&window).text, "worker 1 is saturated at 4000 kpps; raise burst");
	window.workers[1].load = 0.5;
	cr_assert_str_eq(diagnose(&window).limit, "ring");
}

Test(diagnosis, misses_with_time_to_spare_get_the_cure_that_is_left)
{
	struct window window = calm();

	window.ports[1].missed = 9;
	cr_assert_str_eq(
		diagnose(&window).text,
		"em1: bursts overflow its ring between polls; raise rx_descriptors, or set idle = spin");
	window.polling.hz = 1000;
	window.ports[1].visits = 2000;
	window.ports[1].quota_hits = 3;
	cr_assert_not_null(strstr(diagnose(&window).text, "or raise hz"));
	window.polling.spin = true;
	cr_assert_not_null(strstr(diagnose(&window).text, "or keep other work off"));
}

Test(diagnosis, one_capped_queue_among_many_is_enough)
{
	struct window window = calm();

	window.polling.hz = 10;
	window.ports[0] = (struct port_window){"em0", 4, 256, .visits = 80, .quota_hits = 20};
	cr_assert_not_null(strstr(diagnose(&window).text, "hz × quota at 2.6 kpps a queue;"));
}

Test(diagnosis, a_full_transmit_ring_comes_before_excess_punts)
{
	struct window window = calm();

	window.ports[0].excess[CLASS_UNRESOLVED] = 500;
	cr_assert_not_null(
		strstr(diagnose(&window).text, "em0: 250 punts a second of class unresolved"));
	window.ports[1].tx_full = 30;
	cr_assert_str_eq(
		diagnose(&window).text,
		"em1: cannot send all that is routed to it, and drops 15 packets a second");
}

Test(diagnosis, a_rule_is_blamed_only_for_excess_punts_that_it_can_account_for)
{
	struct window window = calm();

	strcpy(window.punting_rule.name, "rule 7");
	strcpy(window.punting_rule.cause, "it uses log");
	window.punting_rule.rate = 300;
	window.ports[1].rule_punts = 100;
	cr_assert_str_eq(diagnose(&window).limit, "none");
	window.ports[1].excess[CLASS_TRANSIT] = 500;
	cr_assert_str_eq(diagnose(&window).text,
	                 "em1: 250 punts a second of class transit are dropped; "
	                 "rule 7 sends 300 a second to Linux, because it uses log");
	window.punting_rule.rate = 100;
	cr_assert_not_null(strstr(diagnose(&window).text, "find their source"));
	window.punting_rule.rate = 300;
	window.ports[1].rule_punts = 0;
	cr_assert_not_null(strstr(diagnose(&window).text, "find their source"));
}
