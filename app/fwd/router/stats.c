#include "router/stats.h"

#include <stdio.h>

#include <rte_cycles.h>

#include "control/socket.h"
#include "fwd/base/clock.h"
#include "fwd/mirror/listing.h"
#include "router/eal.h"
#include "router/firewall.h"
#include "router/flows.h"
#include "router/interface_stats.h"
#include "router/notices.h"
#include "router/table_stats.h"

static uint64_t sum_of_reasons(const struct port_counters *counters, bool drops)
{
	uint64_t sum = 0;

	for (int reason = REASON_NONE + 1; reason < REASONS; reason++)
		sum += reason_is_drop(reason) == drops ? counters->reasons[reason] : 0;
	return sum;
}

static json_t *reasons_json(const struct port_counters *counters, bool drops)
{
	json_t *object = json_object();

	for (int reason = REASON_NONE + 1; reason < REASONS; reason++) {
		if (reason_is_drop(reason) == drops)
			json_object_set_new(object, reasons[reason].name,
			                    json_integer(counters->reasons[reason]));
	}
	return object;
}

static json_t *with_counters(json_t *object, const struct port_counters *counters)
{
	const struct {
		const char *name;
		uint64_t value;
	} fields[] = {
		{"received", counters->received},
		{"from_linux", counters->from_linux},
		{"generated", counters->generated},
		{"sent", counters->sent},
		{"punted", sum_of_reasons(counters, false)},
		{"merged", counters->merged},
		{"consumed", counters->consumed},
		{"dropped", sum_of_reasons(counters, true)},
		{"visits", counters->visits},
		{"quota_hits", counters->quota_hits},
	};

	for (size_t i = 0; i < RTE_DIM(fields); i++)
		json_object_set_new(object, fields[i].name, json_integer(fields[i].value));
	json_object_set_new(object, "punts", reasons_json(counters, false));
	json_object_set_new(object, "drops", reasons_json(counters, true));
	return object;
}

json_t *stats_cause(const char *text)
{
	return text != NULL ? control_text(text) : json_null();
}

json_t *stats_causes(const char *ipv4, const char *ipv6)
{
	return json_pack("{s:o, s:o}", "ipv4", stats_cause(ipv4), "ipv6", stats_cause(ipv6));
}

json_t *stats_mac(const uint8_t mac[MAC_BYTES])
{
	return json_sprintf("%02x:%02x:%02x:%02x:%02x:%02x", mac[0], mac[1], mac[2], mac[3], mac[4],
	                    mac[5]);
}

static json_t *xdp_json(const struct router *router, unsigned index)
{
	if (router->ports[index].xdp == NULL)
		return json_null();
	return json_pack("{s:o, s:s, s:I}", "interface", control_text(router->twins[index].name),
	                 "mode", af_xdp_mode(router->ports[index].xdp), "passed",
	                 (json_int_t)steering_passed(router->attachments[index].steering));
}

static json_t *port_json(struct router *router, unsigned index,
                         const struct port_counters *counters)
{
	struct port *port = &router->ports[index];
	const struct interface_view *view = &router->views[index];
	const struct interface_table *table = mirror_interfaces(router->mirror);
	struct device_counters device = port_device_counters(port);
	const char *state = !view->link.exists             ? "gone"
	                    : !view->link.up               ? "down"
	                    : router->twins[index].carrier ? "up"
	                                                   : "no_link";
	json_t *object = json_object();

	json_object_set_new(object, "name", json_string(port->name));
	json_object_set_new(object, "device", json_string(router->config->ports[index].device));
	json_object_set_new(object, "driver", json_string(port->driver));
	json_object_set_new(object, "mac", stats_mac(port->mac));
	json_object_set_new(object, "link", json_boolean(strcmp(state, "up") == 0));
	json_object_set_new(object, "state", json_string(state));
	json_object_set_new(object, "loss",
	                    stats_cause(router->monitor.diagnosis.port_losses[index]));
	json_object_set_new(object, "mtu", json_integer(view->link.mtu));
	json_object_set_new(object, "rx_queues", json_integer(port->negotiated.rx_queues));
	json_object_set_new(object, "tx_queues", json_integer(port->negotiated.tx_queues));
	json_object_set_new(object, "rx_descriptors",
	                    json_integer(port->negotiated.rx_descriptors));
	json_object_set_new(object, "tx_descriptors",
	                    json_integer(port->negotiated.tx_descriptors));
	json_object_set_new(object, "bond", interface_stats_bond(table, view));
	interface_stats_common(object, table, view);
	json_object_set_new(object, "xdp", xdp_json(router, index));
	json_object_set_new(object, "missed", json_integer(device.missed));
	json_object_set_new(object, "rx_errors", json_integer(device.rx_errors));
	json_object_set_new(object, "tx_errors", json_integer(device.tx_errors));
	json_object_set_new(object, "rx_bytes", json_integer(device.rx_bytes));
	json_object_set_new(object, "tx_bytes", json_integer(device.tx_bytes));
	return with_counters(object, counters);
}

static json_t *worker_json(const struct router *router, unsigned index)
{
	const struct worker *worker = router->datapath.workers[index];
	const struct worker_window *lately = &router->monitor.window.workers[index];
	json_t *object = json_object(), *bursts = json_array();
	uint64_t quota_hits = 0;

	for (unsigned port = 0; port < router->config->port_count; port++)
		quota_hits += worker->counters[port].quota_hits;
	for (unsigned bucket = 0; bucket < BURST_BUCKETS; bucket++)
		json_array_append_new(bursts, json_integer(worker->load.bursts[bucket]));
	json_object_set_new(object, "cpu", json_integer(eal_cpu_of(worker->lcore)));
	json_object_set_new(object, "rx_queues", json_integer(worker->queue_count));
	json_object_set_new(object, "received", json_integer(worker->load.received));
	json_object_set_new(object, "busy_cycles", json_integer(worker->load.busy_cycles));
	json_object_set_new(object, "load", json_real(lately->load));
	json_object_set_new(object, "cycles_per_packet", json_real(lately->cycles_per_packet));
	json_object_set_new(object, "quota_hits", json_integer(quota_hits));
	json_object_set_new(object, "bursts", bursts);
	return object;
}

json_t *stats_polling(const struct router *router)
{
	struct polling polling = router->datapath.live.polling;

	return json_pack("{s:i, s:i, s:i, s:s}", "burst", polling.burst, "hz", polling.hz, "quota",
	                 polling.quota, "idle", polling.spin ? "spin" : "sleep");
}

json_t *stats_snapshot(struct router *router)
{
	json_t *snapshot = json_object(), *ports = json_array(), *workers = json_array();
	const struct diagnosis *diagnosis = &router->monitor.diagnosis;
	struct mirror_stats tables = mirror_stats(router->mirror);
	struct port_counters totals = {0};
	unsigned mbufs, mbufs_in_use;

	json_object_set_new(snapshot, "version", json_string(FWD_VERSION));
	json_object_set_new(snapshot, "uptime_seconds",
	                    json_real(seconds_between(router->started_at, clock_now())));
	json_object_set_new(snapshot, "variant", json_string(router->settings.variant->name));
	json_object_set_new(snapshot, "hugepages", json_boolean(rte_eal_has_hugepages()));
	for (unsigned index = 0; index < router->config->port_count; index++) {
		struct port_counters counters = monitor_port_counters(router, index);

		port_counters_add(&totals, &counters);
		json_array_append_new(ports, port_json(router, index, &counters));
	}
	for (unsigned index = 0; index < router->datapath.worker_count; index++)
		json_array_append_new(workers, worker_json(router, index));
	pool_set_count(&router->pools, &mbufs, &mbufs_in_use);
	json_object_set_new(snapshot, "totals", with_counters(json_object(), &totals));
	json_object_set_new(snapshot, "ports", ports);
	interface_stats_add(snapshot, router);
	json_object_set_new(snapshot, "bypassed",
	                    stats_causes(tables.bypassed[IPV4], tables.bypassed[IPV6]));
	json_object_set_new(snapshot, "workers", workers);
	json_object_set_new(snapshot, "cycles_per_second", json_integer(rte_get_tsc_hz()));
	json_object_set_new(snapshot, "polling", stats_polling(router));
	json_object_set_new(snapshot, "diagnosis",
	                    json_pack("{s:s, s:o}", "limit", diagnosis->limit, "text",
	                              control_text(diagnosis->text)));
	json_object_set_new(snapshot, "tables", table_stats_json(router->mirror, &tables));
	json_object_set_new(snapshot, "services", services_json(router->services));
	json_object_set_new(snapshot, "tcp", services_tcp_json(router->services));
	json_object_set_new(snapshot, "mbufs",
	                    json_pack("{s:i, s:i}", "total", mbufs, "in_use", mbufs_in_use));
	json_object_set_new(snapshot, "firewall", firewall_snapshot(router->mirror));
	json_object_set_new(snapshot, "flows", flows_snapshot(router));
	json_object_set_new(snapshot, "sampling", sampling_json(router->exports.sampling));
	json_object_set_new(snapshot, "talkers",
	                    sampling_dashboard_talkers(router->exports.sampling));
	json_object_set_new(snapshot, "notices", notices_of(snapshot));
	return snapshot;
}

void stats_print_rates(struct router *router, struct rate_report *last)
{
	uint64_t now = clock_now();
	double kilo =
		1000 * seconds_between(last->time != 0 ? last->time : router->started_at, now);

	for (unsigned port = 0; port < router->config->port_count; port++) {
		struct port_counters counters = monitor_port_counters(router, port);
		struct port_counters *before = &last->counters[port];

		printf("%-8s in %9.1f  out %9.1f  punted %7.1f  dropped %9.1f  kpps\n",
		       router->ports[port].name, (counters.received - before->received) / kilo,
		       (counters.sent - before->sent) / kilo,
		       (sum_of_reasons(&counters, false) - sum_of_reasons(before, false)) / kilo,
		       (sum_of_reasons(&counters, true) - sum_of_reasons(before, true)) / kilo);
		*before = counters;
	}
	if (strcmp(router->monitor.diagnosis.limit, "none") != 0)
		puts(router->monitor.diagnosis.text);
	fflush(stdout);
	last->time = now;
}
