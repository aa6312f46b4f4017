/*
 * What the fast path would do with one packet. Arguments: `in` or `vrf`, and those that
 * probe_read() takes.
 */
#include <rte_tcp.h>

#include "command/arguments.h"
#include "command/probe.h"
#include "command/tables.h"
#include "command/way_in.h"
#include "router/firewall.h"
#include "router/flows.h"
#include "router/stats.h"

/* One packet, and all that is known of its way. */
struct inquiry {
	const struct router *router;
	const struct firewall_report *firewall;
	struct firewall_status status;
	struct probe probe;
	const struct interface_view *in;

	bool has_flow;
	struct flow_report flow;
	enum flow_direction direction;

	struct probe_outcome outcome;
};

static int choose_interface(struct inquiry *inquiry, const struct control_call *call,
                            struct error *error)
{
	struct probe *probe = &inquiry->probe;

	inquiry->in = way_in_choose(inquiry->router, call, &probe->tuple.source, error);
	if (inquiry->in == NULL)
		return -ENODEV;
	probe->in = inquiry->in->iface;
	/* Skip rp_filter: a made-up source is no reason to refuse the packet. */
	probe->skips_lower = argument_text(call, "from") == NULL;
	if (probe->skips_lower)
		probe->in.rp_filter = RP_FILTER_OFF;
	return 0;
}

/* The destination that is routed: the packet's own, unless its connection translates it. */
static const struct ip_address *routed_destination(const struct inquiry *inquiry)
{
	if (inquiry->has_flow && flow_report_is_translated(&inquiry->flow, inquiry->status.needs))
		return &inquiry->flow.tuples[!inquiry->direction].source;
	return &inquiry->probe.tuple.destination;
}

/* The table that has answered, or 0 if ip rules have led to none. */
static uint32_t deciding_table(const struct inquiry *inquiry)
{
	const struct route_trace *trace = &inquiry->outcome.trace.route;
	const struct route_rules *rules =
		fib_rules(inquiry->router->fib, inquiry->probe.tuple.destination.family);

	if (trace->has_rule)
		return trace->table;
	return route_needs_rules(rules, &inquiry->in->iface) ? 0 : TABLE_ID_MAIN;
}

static json_t *ip_rule_json(const struct inquiry *inquiry)
{
	const struct route_trace *trace = &inquiry->outcome.trace.route;
	const struct interface_view *vrf =
		mirror_vrf_of_table(inquiry->router->mirror, trace->table);

	if (!trace->has_rule)
		return json_null();
	return json_pack("{s:I, s:o?, s:o?}", "priority", (json_int_t)trace->priority, "table",
	                 trace->table != 0 ? json_integer(trace->table) : NULL, "vrf",
	                 vrf != NULL ? control_text(vrf->link.name) : NULL);
}

static void add_route(const struct listed_route *route, void *answer)
{
	json_object_set_new(answer, "route", route_json(route));
}

static const struct firewall_entry *deciding_rule(const struct inquiry *inquiry)
{
	return firewall_entry_at(inquiry->firewall, inquiry->outcome.trace.slot);
}

static json_t *rule_json(const struct inquiry *inquiry)
{
	enum rule_action action = inquiry->outcome.trace.action;
	json_t *rule = firewall_entry_json(deciding_rule(inquiry));

	json_object_set_new(rule, "action",
	                    json_string(action == ACTION_ACCEPT ? "accept"
	                                : action == ACTION_DROP ? "drop"
	                                                        : "punt"));
	return rule;
}

static json_t *connection_json(const struct inquiry *inquiry)
{
	json_t *flow;

	if (!inquiry->has_flow)
		return json_null();
	flow = flow_json(&inquiry->flow, inquiry->status.needs);
	json_object_set_new(flow, "direction",
	                    json_string(inquiry->direction == FLOW_REPLY ? "reply" : "original"));
	return flow;
}

/* The name of the service that listens where the packet goes, or NULL. */
static const char *listening_service(const struct inquiry *inquiry)
{
	const struct flow_tuple *tuple = &inquiry->probe.tuple;
	const struct interface_view *vrf =
		interface_vrf(mirror_interfaces(inquiry->router->mirror), inquiry->in);

	if (reason_of_verdict(inquiry->outcome.verdict) != PUNT_LOCAL ||
	    (tuple->protocol != IPPROTO_TCP && tuple->protocol != IPPROTO_UDP))
		return NULL;
	return services_listener(inquiry->router->services,
	                         &(struct endpoint){tuple->destination, tuple->destination_port},
	                         tuple->protocol == IPPROTO_UDP, vrf != NULL ? vrf->link.name : "");
}

/* Why a packet is left to Linux, or kept from its service, where its reason does not say. */
static struct cause cause_of_punt(const struct inquiry *inquiry, bool is_unserved)
{
	enum reason reason = reason_of_verdict(inquiry->outcome.verdict);
	enum ip_family family = inquiry->probe.tuple.destination.family;
	const struct firewall_entry *rule = deciding_rule(inquiry);
	struct cause cause = {0};

	if (reason == PUNT_SLOW_PORT) {
		const struct interface_view *out = interface_towards(
			inquiry->router, deciding_table(inquiry), routed_destination(inquiry));

		cause = inquiry->in->slow_causes[family];
		cause_inherit(&cause, out != NULL ? cause_text(&out->slow_egress) : NULL);
		cause_set(&cause, "another of its equal paths is left to Linux");
	}
	if (reason == PUNT_SLOW_ROUTE && inquiry->outcome.trace.route.has_rule) {
		const uint32_t table = inquiry->outcome.trace.route.table;

		if (table == 0)
			cause_set(&cause, "only Linux can apply the ip rule to this packet");
		else if (fib_table(inquiry->router->fib, family, table) == NULL)
			cause_set(&cause, "table %u is being loaded", table);
	}
	if (reason != PUNT_FIREWALL && !is_unserved)
		return cause;
	if (is_unserved)
		cause = inquiry->in->unserved[family];
	if (rule != NULL && inquiry->outcome.trace.action == ACTION_PUNT)
		cause_set(&cause, "of a firewall rule: %s",
		          rule->slow ?: "only Linux can apply it to this packet");
	cause_inherit(&cause, cause_text(&inquiry->status.failure));
	if (inquiry->status.gaps[family] != GAP_NONE)
		cause_set(&cause, "a new ruleset is being compiled");
	cause_set(&cause, "only Linux can tell what the firewall makes of it");
	return cause;
}

static json_t *verdict_json(const struct inquiry *inquiry)
{
	const struct probe_outcome *outcome = &inquiry->outcome;
	enum reason reason = reason_of_verdict(outcome->verdict);
	const char *service;
	struct cause cause;

	if (verdict_is_port(outcome->verdict)) {
		const struct interface_view *out = interface_with_id(
			mirror_interfaces(inquiry->router->mirror), outcome->trace.out);

		return json_pack("{s:s, s:o, s:o}", "action", "forward", "out",
		                 control_text(out != NULL ? out->link.name : ""), "mac",
		                 stats_mac(outcome->mac));
	}
	service = listening_service(inquiry);
	if (service != NULL && !(outcome->verdict & VERDICT_UNSERVED))
		return json_pack("{s:s, s:s}", "action", "consume", "service", service);
	cause = cause_of_punt(inquiry, service != NULL);
	return json_pack(
		"{s:s, s:s, s:s, s:o*, s:s*}", "action", reason_is_drop(reason) ? "drop" : "punt",
		"reason", reasons[reason].name, "meaning", reasons[reason].meaning, "cause",
		cause_text(&cause) != NULL ? control_text(cause.text) : NULL, "unserved", service);
}

static json_t *answer_json(const struct inquiry *inquiry)
{
	const struct flow_tuple *tuple = &inquiry->probe.tuple;
	json_t *answer = json_pack(
		"{s:s, s:s, s:o, s:n, s:o, s:o, s:o?}", "address",
		ip_address_text(&tuple->destination).text, "from",
		ip_address_text(&tuple->source).text, "in", control_text(inquiry->in->link.name),
		"route", "rule", rule_json(inquiry), "flow", connection_json(inquiry),
		"translation",
		inquiry->has_flow ? flow_translation_json(&inquiry->flow, inquiry->direction,
	                                                  inquiry->status.needs)
				  : NULL);

	json_object_set_new(answer, "ip_rule", ip_rule_json(inquiry));
	mirror_match_route(inquiry->router->mirror, deciding_table(inquiry),
	                   routed_destination(inquiry), add_route, answer);
	json_object_update_new(answer, verdict_json(inquiry));
	return answer;
}

json_t *command_route_get(struct command_context *context, struct control_call *call,
                          struct error *error)
{
	const struct router *router = context->router;
	struct inquiry inquiry = {.router = router};
	json_t *answer = NULL;

	if (probe_read(&inquiry.probe, call, error) != 0 ||
	    choose_interface(&inquiry, call, error) != 0)
		return NULL;
	inquiry.has_flow =
		flows_look_up(router->fib, &inquiry.probe.tuple, &inquiry.flow, &inquiry.direction);
	/* Whoever names a connection asks about its ordinary segments, and not about a SYN. */
	if (inquiry.has_flow && argument_text(call, "flags") == NULL)
		inquiry.probe.tcp_flags = RTE_TCP_ACK_FLAG;
	inquiry.firewall = mirror_hold_firewall(router->mirror);
	inquiry.status = mirror_firewall_status(router->mirror);
	if (probe_run(router, &inquiry.probe, &inquiry.outcome) == 0)
		answer = answer_json(&inquiry);
	else
		error_format(error, "out of memory");
	mirror_release_firewall(router->mirror);
	return answer;
}
