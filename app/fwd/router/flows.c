#include "router/flows.h"

#include "control/socket.h"

const char *flow_protocol_name(const struct flow_tuple *tuple)
{
	if (flow_tuple_is_echo(tuple))
		return "icmp";
	return tuple->protocol == IPPROTO_TCP ? "tcp" : "udp";
}

static json_t *flow_tuple_json(const struct flow_tuple *tuple)
{
	json_t *object = json_pack("{s:s, s:s}", "source", ip_address_text(&tuple->source).text,
	                           "destination", ip_address_text(&tuple->destination).text);

	if (flow_tuple_is_echo(tuple)) {
		json_object_set_new(object, "id", json_integer(tuple->destination_port));
		return object;
	}
	json_object_set_new(object, "source_port", json_integer(tuple->source_port));
	json_object_set_new(object, "destination_port", json_integer(tuple->destination_port));
	return object;
}

bool flow_report_is_translated(const struct flow_report *flow,
                               const struct conntrack_needs needs[IP_FAMILIES])
{
	struct flow_tuple leaves = flow_tuple_inverse(&flow->tuples[FLOW_REPLY]);

	return needs[leaves.source.family].translates &&
	       !flow_tuple_equal(&leaves, &flow->tuples[FLOW_ORIGINAL]);
}

json_t *flow_translation_json(const struct flow_report *flow, enum flow_direction direction,
                              const struct conntrack_needs needs[IP_FAMILIES])
{
	struct flow_tuple leaves = flow_tuple_inverse(&flow->tuples[!direction]);

	return flow_report_is_translated(flow, needs) ? flow_tuple_json(&leaves) : json_null();
}

static json_t *direction_json(const struct flow_report *flow, enum flow_direction direction)
{
	json_t *object = flow_tuple_json(&flow->tuples[direction]);

	json_object_set_new(object, "packets", json_integer(flow->packets[direction]));
	json_object_set_new(object, "bytes", json_integer(flow->bytes[direction]));
	return object;
}

json_t *flow_json(const struct flow_report *flow, const struct conntrack_needs needs[IP_FAMILIES])
{
	return json_pack("{s:s, s:s, s:o, s:o, s:o, s:I, s:f}", "protocol",
	                 flow_protocol_name(&flow->tuples[FLOW_ORIGINAL]), "state",
	                 flow_state_name(flow->state), "original",
	                 direction_json(flow, FLOW_ORIGINAL), "reply",
	                 direction_json(flow, FLOW_REPLY), "translation",
	                 flow_translation_json(flow, FLOW_ORIGINAL, needs), "mark",
	                 (json_int_t)flow->mark, "idle_seconds", flow->idle_seconds);
}

json_t *flows_snapshot(const struct router *router)
{
	struct flow_stats stats = mirror_flow_stats(router->mirror);
	const struct {
		const char *name;
		uint64_t value;
	} fields[] = {
		{"count", stats.counts[IPV4] + stats.counts[IPV6]},
		{"ipv4", stats.counts[IPV4]},
		{"ipv6", stats.counts[IPV6]},
		{"limit", stats.limit},
		{"added", stats.added},
		{"removed", stats.removed},
		{"refused", stats.refused},
		{"resyncs", stats.resyncs},
		{"bytes", stats.bytes},
	};
	json_t *object = json_pack("{s:b, s:f, s:f, s:o?}", "tracking",
	                           stats.is_followed[IPV4] || stats.is_followed[IPV6], "added_rate",
	                           router->monitor.flows.added_rate, "removed_rate",
	                           router->monitor.flows.removed_rate, "notice",
	                           stats.notice[0] != '\0' ? control_text(stats.notice) : NULL);

	for (size_t i = 0; i < RTE_DIM(fields); i++)
		json_object_set_new(object, fields[i].name, json_integer(fields[i].value));
	return object;
}
