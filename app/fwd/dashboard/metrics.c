#include "dashboard/metrics.h"

#include <stdbool.h>
#include <string.h>

#include <sockrx/stats.h>

#include "dashboard/exposition.h"

/* Whom a sample is about: the router, or one of its ports, workers, services or rules. */
struct subject {
	const json_t *snapshot;
	const json_t *fields;
	struct labels labels;
};

struct prometheus_metric {
	const char *name;
	const char *path; /* to its value among the subject's fields, such as "tables.bytes" */
	const char *help;
	void (*write)(FILE *out, const struct prometheus_metric *metric,
	              const struct subject *subject);
};

typedef char short_text[96];

static json_t *field(const json_t *object, const char *path)
{
	size_t length = strcspn(path, ".");
	json_t *value = json_object_getn(object, path, length);

	return path[length] == '\0' ? value : field(value, path + length + 1);
}

static void write_number(FILE *out, const struct prometheus_metric *metric,
                         const struct subject *subject)
{
	exposition_json(out, metric->name, subject->labels, field(subject->fields, metric->path));
}

static void write_by_reason(FILE *out, const struct prometheus_metric *metric,
                            const struct subject *subject)
{
	json_t *counts = field(subject->fields, metric->path), *count;
	const char *reason;

	json_object_foreach(counts, reason, count)
		exposition_json(out, metric->name, labels_with(subject->labels, "reason", reason),
		                count);
}

/* The path is a list of text fields, with spaces between. Each becomes a label. */
static void write_info(FILE *out, const struct prometheus_metric *metric,
                       const struct subject *subject)
{
	struct labels labels = subject->labels;
	short_text names;
	char *rest = names, *name;

	snprintf(names, sizeof(names), "%s", metric->path);
	while ((name = strsep(&rest, " ")) != NULL) {
		const char *dot = strrchr(name, '.');

		labels = labels_with(labels, dot != NULL ? dot + 1 : name,
		                     json_string_value(field(subject->fields, name)));
	}
	exposition_integer(out, metric->name, labels, 1);
}

static void write_routes(FILE *out, const struct prometheus_metric *metric,
                         const struct subject *router)
{
	exposition_json(out, metric->name, labels_with(router->labels, "family", "ipv4"),
	                field(router->fields, "tables.ipv4_routes"));
	exposition_json(out, metric->name, labels_with(router->labels, "family", "ipv6"),
	                field(router->fields, "tables.ipv6_routes"));
}

static void write_families(FILE *out, const char *name, struct labels labels, const json_t *counts)
{
	exposition_json(out, name, labels_with(labels, "family", "ipv4"), field(counts, "ipv4"));
	exposition_json(out, name, labels_with(labels, "family", "ipv6"), field(counts, "ipv6"));
}

static void write_ip_rules(FILE *out, const struct prometheus_metric *metric,
                           const struct subject *router)
{
	write_families(out, metric->name, router->labels, field(router->fields, metric->path));
}

static void write_table_routes(FILE *out, const struct prometheus_metric *metric,
                               const struct subject *router)
{
	json_t *table;
	size_t index;

	json_array_foreach(field(router->fields, metric->path), index, table) {
		short_text id;

		snprintf(id, sizeof(id), "%lld", json_integer_value(field(table, "table")));
		write_families(out, metric->name,
		               labels_with(labels_with(router->labels, "table", id), "vrf",
		                           json_string_value(field(table, "vrf"))),
		               table);
	}
}

static void write_flows(FILE *out, const struct prometheus_metric *metric,
                        const struct subject *router)
{
	exposition_json(out, metric->name, labels_with(router->labels, "family", "ipv4"),
	                field(router->fields, "flows.ipv4"));
	exposition_json(out, metric->name, labels_with(router->labels, "family", "ipv6"),
	                field(router->fields, "flows.ipv6"));
}

static void write_causes_by_family(FILE *out, const struct prometheus_metric *metric,
                                   const struct subject *port)
{
	json_t *causes = field(port->fields, metric->path), *cause;
	const char *family;

	json_object_foreach(causes, family, cause) {
		struct labels labels = labels_with(port->labels, "family", family);

		exposition_integer(out, metric->name,
		                   labels_with(labels, "cause", json_string_value(cause)),
		                   json_is_string(cause));
	}
}

static void write_cause(FILE *out, const struct prometheus_metric *metric,
                        const struct subject *port)
{
	json_t *cause = field(port->fields, metric->path);

	exposition_integer(out, metric->name,
	                   labels_with(port->labels, "cause", json_string_value(cause)),
	                   json_is_string(cause));
}

static void write_members(FILE *out, const struct prometheus_metric *metric,
                          const struct subject *bond)
{
	json_t *members = field(bond->fields, metric->path), *member;
	size_t i;

	json_array_foreach(members, i, member) {
		const char *port = json_string_value(field(member, "port"));

		exposition_integer(out, metric->name, labels_with(bond->labels, "port", port),
		                   strcmp(json_string_value(field(member, "state")), "active") ==
		                           0);
	}
}

static void write_interfaces(FILE *out, const struct prometheus_metric *metric,
                             const struct subject *vrf)
{
	json_t *names = field(vrf->fields, metric->path), *name;
	size_t i;

	json_array_foreach(names, i, name)
		exposition_integer(out, metric->name,
		                   labels_with(vrf->labels, "interface", json_string_value(name)),
		                   1);
}

static void write_cycles_as_seconds(FILE *out, const struct prometheus_metric *metric,
                                    const struct subject *worker)
{
	exposition_real(out, metric->name, worker->labels,
	                json_number_value(field(worker->fields, metric->path)) /
	                        json_number_value(field(worker->snapshot, "cycles_per_second")));
}

static void write_bursts(FILE *out, const struct prometheus_metric *metric,
                         const struct subject *worker)
{
	json_t *buckets = field(worker->fields, metric->path), *bucket;
	json_int_t bursts = 0;
	short_text name, largest;
	size_t i;

	snprintf(name, sizeof(name), "%s_bucket", metric->name);
	json_array_foreach(buckets, i, bucket) {
		bursts += json_integer_value(bucket);
		snprintf(largest, sizeof(largest), "%u", (2u << i) - 1);
		exposition_integer(out, name,
		                   labels_with(worker->labels, "le",
		                               i + 1 < json_array_size(buckets) ? largest : "+Inf"),
		                   bursts);
	}
	snprintf(name, sizeof(name), "%s_sum", metric->name);
	exposition_json(out, name, worker->labels, field(worker->fields, "received"));
	snprintf(name, sizeof(name), "%s_count", metric->name);
	exposition_integer(out, name, worker->labels, bursts);
}

/* A rule is told from others by several of its fields. */
static void write_rule_count(FILE *out, const struct prometheus_metric *metric,
                             const struct subject *rule)
{
	static const char *const names[] = {"kind",  "family",  "table",
	                                    "chain", "counter", "comment"};
	struct labels labels = {0};
	short_text handle;

	for (size_t i = 0; i < sizeof(names) / sizeof(*names); i++) {
		const char *value = json_string_value(field(rule->fields, names[i]));

		if (value != NULL)
			labels = labels_with(labels, names[i], value);
	}
	snprintf(handle, sizeof(handle), "%" JSON_INTEGER_FORMAT,
	         json_integer_value(field(rule->fields, "handle")));
	exposition_json(out, metric->name, labels_with(labels, "handle", handle),
	                field(rule->fields, metric->path));
}

/* Each table ends with a nameless metric. */
static const struct prometheus_metric ROUTER_METRICS[] = {
	{"fwd_info", "version variant", "The version, and the packet path's variant", write_info},
	{"fwd_uptime_seconds", "uptime_seconds", "Time since fwd started", write_number},
	{"fwd_hugepages", "hugepages", "Whether packets are in hugepages", write_number},
	{"fwd_poll_info", "polling.idle", "What workers do with spare time", write_info},
	{"fwd_poll_burst", "polling.burst", "The most packets taken at once", write_number},
	{"fwd_poll_hz", "polling.hz", "Visits to a queue each second; 0 is continuous",
         write_number},
	{"fwd_poll_quota", "polling.quota", "The most packets of a visit; 0 is the ring's size",
         write_number},
	{"fwd_diagnosis_info", "diagnosis.limit", "What limited the last second", write_info},
	{"fwd_routes", NULL, "Routes mirrored from Linux", write_routes},
	{"fwd_ip_rules", "tables.ip_rules", "ip rules that Linux has", write_ip_rules},
	{"fwd_tables", "tables.kept", "Routing tables kept beside the main one", write_number},
	{"fwd_table_routes", "tables.others", "Routes in each of the 64 largest of those tables",
         write_table_routes},
	{"fwd_neighbors", "tables.neighbors", "Neighbours mirrored from Linux", write_number},
	{"fwd_next_hops", "tables.next_hops", "Next hops in use", write_number},
	{"fwd_table_bytes", "tables.bytes", "Memory that comes and goes with routes", write_number},
	{"fwd_resyncs_total", "tables.resyncs", "Times that routing tables were read afresh",
         write_number},
	{"fwd_firewall_rules", "firewall.rules", "Rules mirrored from nftables", write_number},
	{"fwd_firewall_slow_rules", "firewall.slow_rules", "Rules that only Linux can run",
         write_number},
	{"fwd_firewall_set_elements", "firewall.elements", "Elements of all sets and maps",
         write_number},
	{"fwd_firewall_memory_bytes", "firewall.bytes", "Memory of the rules and sets",
         write_number},
	{"fwd_firewall_compilations_total", "firewall.compilations",
         "Times that the ruleset was compiled", write_number},
	{"fwd_flows", NULL, "Connections mirrored from conntrack", write_flows},
	{"fwd_flows_limit", "flows.limit", "The most connections mirrored", write_number},
	{"fwd_flows_added_total", "flows.added", "Connections added to the mirror", write_number},
	{"fwd_flows_removed_total", "flows.removed", "Connections removed from it", write_number},
	{"fwd_flows_refused_total", "flows.refused", "Connections left to Linux for lack of room",
         write_number},
	{"fwd_flows_resyncs_total", "flows.resyncs", "Times that all of conntrack was read afresh",
         write_number},
	{"fwd_flows_memory_bytes", "flows.bytes", "Memory of the flow tables", write_number},
	{"fwd_mbufs", "mbufs.total", "Packet buffers", write_number},
	{"fwd_mbufs_in_use", "mbufs.in_use", "Packet buffers in use, or in a device's ring",
         write_number},
	{"fwd_tcp_connections", "tcp.connections", "Open connections to services", write_number},
	{"fwd_tcp_connections_limit", "tcp.limits.connections", "The most connections allowed",
         write_number},
	{"fwd_tcp_half_open", "tcp.half_open", "Handshakes under way", write_number},
	{"fwd_tcp_time_wait", "tcp.time_wait", "Connections in TIME-WAIT", write_number},
	{"fwd_tcp_mbufs", "tcp.mbufs", "Packet buffers that sockets hold", write_number},
	{"fwd_tcp_receive_memory_bytes", "tcp.receive_memory", "Memory of receive buffers",
         write_number},
	{"fwd_tcp_send_memory_bytes", "tcp.send_memory", "Memory of send buffers", write_number},
	{0},
};

static const struct prometheus_metric PORT_METRICS[] = {
	{"fwd_port_info", "device driver mac", "The device behind a port", write_info},
	{"fwd_port_up", "link", "Whether the port has a link, and its twin is up", write_number},
	{"fwd_port_mtu_bytes", "mtu", "The twin's MTU", write_number},
	{"fwd_port_slow_path", "slow_path", "Whether all transit is left to Linux",
         write_causes_by_family},
	{"fwd_port_slow_egress", "slow_egress",
         "Whether all transit out of a port is left to Linux", write_cause},
	{"fwd_port_unserved", "unserved", "Whether services take nothing from a port",
         write_causes_by_family},
	{"fwd_received_packets_total", "received", "Packets taken from the device", write_number},
	{"fwd_sent_packets_total", "sent", "Packets given to the device", write_number},
	{"fwd_from_linux_packets_total", "from_linux", "Packets that Linux sent on the twin",
         write_number},
	{"fwd_generated_packets_total", "generated", "Packets that services sent", write_number},
	{"fwd_consumed_packets_total", "consumed", "Packets that services took", write_number},
	{"fwd_punted_packets_total", "punts", "Packets handed to Linux", write_by_reason},
	{"fwd_merged_packets_total", "merged", "Punted segments that were joined to an earlier one",
         write_number},
	{"fwd_dropped_packets_total", "drops", "Packets dropped", write_by_reason},
	{"fwd_missed_packets_total", "missed", "Packets that found the receive ring full",
         write_number},
	{"fwd_xdp_passed_packets_total", "xdp.passed", "Packets that XDP left to Linux",
         write_number},
	{"fwd_received_bytes_total", "rx_bytes", "Bytes received, as the device counts them",
         write_number},
	{"fwd_sent_bytes_total", "tx_bytes", "Bytes sent, as the device counts them", write_number},
	{"fwd_receive_errors_total", "rx_errors", "The device's receive errors", write_number},
	{"fwd_transmit_errors_total", "tx_errors", "The device's transmit errors", write_number},
	{"fwd_queue_visits_total", "visits", "Visits to the port's queues at a tick of hz",
         write_number},
	{"fwd_quota_hits_total", "quota_hits", "Visits that ended at the quota", write_number},
	{0},
};

static const struct prometheus_metric VLAN_METRICS[] = {
	{"fwd_vlan_received_packets_total", "received", "Frames with the VLAN's tag", write_number},
	{"fwd_vlan_received_bytes_total", "rx_bytes", "Their bytes, without the tag", write_number},
	{"fwd_vlan_sent_packets_total", "sent", "Frames that the VLAN gave to its port",
         write_number},
	{"fwd_vlan_sent_bytes_total", "tx_bytes", "Their bytes, without the tag", write_number},
	{0},
};

static const struct prometheus_metric BOND_METRICS[] = {
	{"fwd_bond_info", "mode hash_policy", "How a bond chooses among its members", write_info},
	{"fwd_bond_up", "link", "Whether the bond has a link", write_number},
	{"fwd_bond_member_active", "members", "Whether the bond sends by a port", write_members},
	{"fwd_bond_slow_path", "slow_path", "Whether all transit is left to Linux",
         write_causes_by_family},
	{"fwd_bond_slow_egress", "slow_egress",
         "Whether all transit out of a bond is left to Linux", write_cause},
	{0},
};

static const struct prometheus_metric MACVLAN_METRICS[] = {
	{"fwd_macvlan_info", "lower mac", "What a macvlan is on", write_info},
	{"fwd_macvlan_up", "link", "Whether the macvlan has a link", write_number},
	{"fwd_macvlan_received_packets_total", "received", "Frames for the macvlan's MAC",
         write_number},
	{"fwd_macvlan_received_bytes_total", "rx_bytes", "Their bytes, without a tag",
         write_number},
	{"fwd_macvlan_sent_packets_total", "sent", "Frames from the macvlan's MAC", write_number},
	{"fwd_macvlan_sent_bytes_total", "tx_bytes", "Their bytes, without a tag", write_number},
	{0},
};

static const struct prometheus_metric VRF_METRICS[] = {
	{"fwd_vrf_table", "table", "The id of the VRF's routing table", write_number},
	{"fwd_vrf_interface_info", "interfaces", "A port, bond, VLAN or macvlan in the VRF",
         write_interfaces},
	{0},
};

static const struct prometheus_metric WORKER_METRICS[] = {
	{"fwd_worker_cpu", "cpu", "The CPU that the worker runs on", write_number},
	{"fwd_worker_busy_seconds_total", "busy_cycles", "Time in rounds that had work",
         write_cycles_as_seconds},
	{"fwd_worker_burst_packets", "bursts", "Sizes of received bursts", write_bursts},
	{0},
};

static const struct prometheus_metric SERVICE_METRICS[] = {
	{"fwd_service_info", "type protocol receive", "What a service is", write_info},
	{"fwd_service_connections", "connections", "Open connections", write_number},
	{"fwd_service_accepted_total", "accepted", "Connections accepted", write_number},
	{"fwd_service_errors_total", "errors", "Connections that ended in an error", write_number},
	{"fwd_service_datagrams_total", "datagrams", "UDP datagrams received", write_number},
	{"fwd_service_reader_cpu_seconds_total", "reader_cpu_seconds", "CPU time of the readers",
         write_number},
	{0},
};

static const struct prometheus_metric RULE_METRICS[] = {
	{"fwd_firewall_rule_packets_total", "packets", "A rule's counter, over both paths",
         write_rule_count},
	{"fwd_firewall_rule_bytes_total", "bytes", "The IP bytes of those packets",
         write_rule_count},
	{"fwd_firewall_rule_punted_packets_total", "punted",
         "Packets that Linux had to judge from this rule on", write_rule_count},
	{"fwd_firewall_rule_unserved_packets_total", "unserved",
         "Those among them that a service would have taken", write_rule_count},
	{0},
};

/* The subjects of one kind: those in the snapshot's `list`, told apart by `label`. */
struct scope {
	const char *list, *label; /* NULL for the router itself */
	const struct prometheus_metric *metrics;
	const char *sockrx_prefix, *sockrx_path; /* if they have sockrx's counters, and where */
};

static const struct scope SCOPES[] = {
	{NULL, NULL, ROUTER_METRICS, "fwd_tcp_", "tcp."},
	{"ports", "port", PORT_METRICS, NULL, NULL},
	{"bonds", "bond", BOND_METRICS, NULL, NULL},
	{"vlans", "vlan", VLAN_METRICS, NULL, NULL},
	{"macvlans", "macvlan", MACVLAN_METRICS, NULL, NULL},
	{"vrfs", "vrf", VRF_METRICS, NULL, NULL},
	{"workers", "worker", WORKER_METRICS, NULL, NULL},
	{"firewall.counters", "rule", RULE_METRICS, NULL, NULL},
	{"services", "service", SERVICE_METRICS, "fwd_service_", ""},
};

static const char *type_of(const struct prometheus_metric *metric)
{
	if (metric->write == write_bursts)
		return "histogram";
	return strcmp(strrchr(metric->name, '_'), "_total") == 0 ? "counter" : "gauge";
}

static bool has_samples(const struct prometheus_metric *metric, const struct scope *scope,
                        const json_t *snapshot)
{
	if (scope->list != NULL)
		return json_array_size(field(snapshot, scope->list)) > 0;
	return metric->write != write_number || field(snapshot, metric->path) != NULL;
}

static void write_metric(FILE *out, const struct prometheus_metric *metric,
                         const struct scope *scope, const json_t *snapshot)
{
	struct subject subject = {.snapshot = snapshot, .fields = snapshot};
	const json_t *list;
	size_t i;

	if (!has_samples(metric, scope, snapshot))
		return;
	exposition_begin(out, metric->name, type_of(metric), metric->help);
	if (scope->list == NULL) {
		metric->write(out, metric, &subject);
		return;
	}
	list = field(snapshot, scope->list);
	json_array_foreach(list, i, subject.fields) {
		const char *name = json_string_value(field(subject.fields, "name"));
		short_text index;

		snprintf(index, sizeof(index), "%zu", i);
		subject.labels = (struct labels){{{scope->label, name != NULL ? name : index}}};
		metric->write(out, metric, &subject);
	}
}

static void write_sockrx_counters(FILE *out, const struct scope *scope, const json_t *snapshot)
{
	for (int counter = 0; counter < SOCKRX_COUNTERS; counter++) {
		short_text name, path;
		struct prometheus_metric metric = {name, path, sockrx_counter_help(counter),
		                                   write_number};

		snprintf(name, sizeof(name), "%s%s_total", scope->sockrx_prefix,
		         sockrx_counter_name(counter));
		snprintf(path, sizeof(path), "%s%s", scope->sockrx_path,
		         sockrx_counter_name(counter));
		write_metric(out, &metric, scope, snapshot);
	}
}

void metrics_write(const json_t *snapshot, FILE *out)
{
	for (size_t i = 0; i < sizeof(SCOPES) / sizeof(*SCOPES); i++) {
		const struct scope *scope = &SCOPES[i];

		for (const struct prometheus_metric *metric = scope->metrics; metric->name != NULL;
		     metric++)
			write_metric(out, metric, scope, snapshot);
		if (scope->sockrx_prefix != NULL)
			write_sockrx_counters(out, scope, snapshot);
	}
}
