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

Test(diagnosis, the_cause_of_most_of_the_loss_comes_first)
{
	struct window window = calm();

	window.ports[1].reasons[DROP_TX_FULL] = 30;
	cr_assert_str_eq(
		diagnose(&window).text,
		"em1: cannot send all that is routed to it, and drops 15 packets a second");
	window.ports[0].reasons[DROP_EXCESS_TRANSIT] = 500;
	window.ports[0].reasons[PUNT_SLOW_PORT] = 100;
	strcpy(window.ports[1].slow_cause, "em1 has a tbf qdisc");
	cr_assert_str_eq(diagnose(&window).text,
	                 "em0: 250 punts a second of class transit are dropped; transit is left to "
	                 "Linux, because em1 has a tbf qdisc. Next is tx_full, with 15 a second");
	cr_assert_str_eq(diagnose(&window).port_losses[0], "excess_transit");
	cr_assert_str_eq(diagnose(&window).port_losses[1], "tx_full");
}

Test(diagnosis, a_cause_is_added_up_over_the_ports)
{
	struct window window = calm();

	window.ports[0].reasons[DROP_TX_FULL] = 500;
	window.ports[0].reasons[DROP_BLACKHOLE] = 300;
	window.ports[1].reasons[DROP_BLACKHOLE] = 400;
	cr_assert_not_null(strstr(diagnose(&window).text,
	                          "em1 and 1 more: 350 packets a second are lost as blackhole"));
}

Test(diagnosis, whatever_drops_every_packet_is_named)
{
	for (int reason = DROP_RUNT; reason < REASONS; reason++) {
		struct window window = calm();

		window.ports[0].reasons[reason] = window.ports[0].received;
		cr_assert_str_neq(diagnose(&window).limit, "none");
		cr_assert_str_eq(diagnose(&window).port_losses[0], reasons[reason].name);
		cr_assert_null(diagnose(&window).port_losses[1]);
	}
}

Test(diagnosis, packets_without_a_route_are_not_put_down_to_the_punt_rate)
{
	struct window window = calm();

	window.ports[0].reasons[PUNT_NO_ROUTE] = 30;
	window.ports[0].reasons[DROP_EXCESS_ICMP_ERROR] = 970;
	cr_assert_str_eq(diagnose(&window).text,
	                 "em0: 500 packets a second are lost as no_route (No route covers the "
	                 "destination); `fwdctl capture --reason no_route` shows them");
}

Test(diagnosis, more_cpus_are_not_advised_under_a_punt_rate)
{
	struct window window = calm();

	window.workers[0] = (struct worker_window){.load = 1, .received = 1000, .backlogged = 1000};
	window.ports[0].missed = 5000;
	cr_assert_str_eq(diagnose(&window).limit, "worker");
	window.ports[1].received = 0;
	window.ports[0].reasons[DROP_EXCESS_TRANSIT] = 900;
	cr_assert_str_eq(diagnose(&window).limit, "punt");
	cr_assert_null(strstr(diagnose(&window).text, "cpus"));
}

Test(diagnosis, a_healthy_router_drops_a_little_and_may_keep_a_sender_waiting)
{
	struct window window = calm();

	window.ports[0].reasons[DROP_FIREWALL] = 50;
	window.ports[1].sent = 950;
	window.ports[1].reasons[DROP_TX_FULL] = 2;
	window.workers[0] = (struct worker_window){.load = 1, .received = 1000, .backlogged = 1000};
	cr_assert_str_eq(diagnose(&window).limit, "worker");
	window.ports[0].holds_back = window.ports[1].holds_back = true;
	cr_assert_str_eq(diagnose(&window).limit, "none");
	cr_assert_not_null(strstr(diagnose(&window).text,
	                          "26 packets a second are dropped, most as firewall"));
}

Test(diagnosis, a_rule_is_blamed_only_for_excess_punts_that_it_can_account_for)
{
	struct window window = calm();

	strcpy(window.punting_rule.name, "rule 7");
	strcpy(window.punting_rule.cause, "it uses log");
	window.punting_rule.rate = 300;
	window.ports[1].reasons[PUNT_FIREWALL] = 100;
	cr_assert_str_eq(diagnose(&window).limit, "none");
	window.ports[1].reasons[DROP_EXCESS_TRANSIT] = 500;
	cr_assert_str_eq(diagnose(&window).text,
	                 "em1: 250 punts a second of class transit are dropped; "
	                 "rule 7 sends 300 a second to Linux, because it uses log");
	window.punting_rule.rate = 100;
	cr_assert_not_null(strstr(diagnose(&window).text, "find their source"));
	window.punting_rule.rate = 300;
	window.ports[1].reasons[PUNT_FIREWALL] = 0;
	cr_assert_not_null(strstr(diagnose(&window).text, "find their source"));
}
