#include "router/monitor.h"

#include <rte_cycles.h>

#include "fwd/mirror/flows.h"
#include "router/firewall.h"
#include "router/router.h"

struct port_counters monitor_port_counters(const struct router *router, unsigned port)
{
	struct port_counters sum = {0};

	port_counters_add(&sum, &router->punt.counters[port]);
	for (unsigned i = 0; i < router->datapath.worker_count; i++)
		port_counters_add(&sum, &router->datapath.workers[i]->counters[port]);
	return sum;
}

static void sample_port(struct router *router, unsigned index)
{
	struct monitor *monitor = &router->monitor;
	struct port *port = &router->ports[index];
	const struct interface_view *view = &router->views[index];
	struct port_counters now = monitor_port_counters(router, index),
			     *before = &monitor->counters[index];
	struct port_window *window = &monitor->window.ports[index];
	struct device_counters device = port_device_counters(port);

	*window = (struct port_window){
		.name = port->name,
		.rx_queues = port->negotiated.rx_queues,
		.rx_descriptors = port->negotiated.rx_descriptors,
		.received = now.received - before->received,
		/* Never below zero, whatever a driver says. */
		.missed = device.missed - RTE_MIN(device.missed, monitor->missed[index]),
		.sent = now.sent - before->sent,
		.visits = now.visits - before->visits,
		.quota_hits = now.quota_hits - before->quota_hits,
		.holds_back = strcmp(port->driver, "net_memif") == 0,
	};
	for (int reason = REASON_NONE + 1; reason < REASONS; reason++)
		window->reasons[reason] = now.reasons[reason] - before->reasons[reason];
	snprintf(window->slow_cause, sizeof(window->slow_cause), "%s",
	         cause_text(&view->slow_causes[IPV4]) ?: cause_text(&view->slow_causes[IPV6]) ?: view->slow_egress.text);
	*before = now;
	monitor->missed[index] = device.missed;
}

static void sample_worker(struct router *router, unsigned index, uint64_t cycles)
{
	const struct worker *worker = router->datapath.workers[index];
	struct worker_sample *before = &router->monitor.workers[index];
	struct worker_sample now = {worker->load.busy_cycles, worker->load.received,
	                            worker->load.backlogged};
	double busy = now.busy_cycles - before->busy_cycles;
	uint64_t received = now.received - before->received;

	router->monitor.window.workers[index] = (struct worker_window){
		.load = RTE_MIN(busy / cycles, 1.0),
		.cycles_per_packet = received > 0 ? busy / received : 0,
		.received = received,
		.backlogged = now.backlogged - before->backlogged,
	};
	*before = now;
}

static void sample_firewall(struct mirror *mirror, struct window *window)
{
	const struct firewall_report *report = mirror_hold_firewall(mirror);
	struct rule_ranking punting = mirror_firewall_status(mirror).punting;
	const struct firewall_entry *entry =
		punting.count > 0 ? firewall_entry_at(report, punting.rules[0].slot) : NULL;

	window->punting_rule.rate = 0;
	if (entry != NULL) {
		window->punting_rule.rate = punting.rules[0].rate;
		snprintf(window->punting_rule.name, sizeof(window->punting_rule.name), "%s",
		         firewall_entry_name(entry).text);
		snprintf(window->punting_rule.cause, sizeof(window->punting_rule.cause), "%s",
		         entry->slow ?: "only Linux can judge them");
	}
	mirror_release_firewall(mirror);
}

static void sample_flows(struct mirror *mirror, struct flow_sample *sample, double seconds)
{
	struct flow_stats now = mirror_flow_stats(mirror);

	*sample =
		(struct flow_sample){now.added, now.removed, (now.added - sample->added) / seconds,
	                             (now.removed - sample->removed) / seconds};
}

void monitor_sample(struct router *router)
{
	struct monitor *monitor = &router->monitor;
	struct window *window = &monitor->window;
	uint64_t now = rte_rdtsc(), cycles = now - monitor->cycles;

	window->seconds = (double)cycles / rte_get_tsc_hz();
	window->polling = router->datapath.live.polling;
	window->port_count = router->config->port_count;
	window->worker_count = router->datapath.worker_count;
	for (unsigned port = 0; port < window->port_count; port++)
		sample_port(router, port);
	for (unsigned worker = 0; worker < window->worker_count; worker++)
		sample_worker(router, worker, cycles);
	sample_firewall(router->mirror, window);
	sample_flows(router->mirror, &monitor->flows, window->seconds);
	monitor->cycles = now;
	monitor->diagnosis = diagnose(window);
}
