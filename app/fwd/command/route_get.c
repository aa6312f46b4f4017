/*
 * What the fast path would do with one packet. Arguments: `in`, and those that probe_read() takes.
 */
#include <rte_tcp.h>

#include "command/arguments.h"
#include "command/probe.h"
#include "command/tables.h"
#include "router/firewall.h"
#include "router/flows.h"
#include "router/stats.h"

/* Finds a twin or a VLAN, by its name or else by its port and id. */
struct interface_search {
	const char *name;
	unsigned port, vlan;
	bool found;
	struct interface_view view;
};

static void consider(const struct interface_view *view, void *context)
{
	struct interface_search *search = context;

	if (search->name != NULL
	            ? strcmp(search->name, view->link.name) == 0
	            : view->iface.port == search->port && view->iface.vlan == search->vlan) {
		search->found = true;
		search->view = *view;
	}
}

static struct interface_search find_interface(const struct router *router,
                                              struct interface_search search)
{
	const struct interface_table *table = mirror_interfaces(router->mirror);

	for (size_t i = 0; i < table->count; i++) {
		if (table->sorted[i].kind != INTERFACE_VRF &&
		    (table->sorted[i].kind != INTERFACE_MACVLAN || search.name != NULL))
			consider(&table->sorted[i], &search);
	}
	return search;
}

/* An interface by which the tables send to `address`. It is not `found` if they name none. */
static struct interface_search interface_towards(const struct router *router,
                                                 const struct ip_address *address)
{
	const struct fib *fib = router->fib;
	const struct adjacency *adjacency = adjacency_sample(nexthop_adjacency(
		&fib->nexthops, table_lookup(&fib->tables[address->family], address->bytes)));

	if (!adjacency_has_interface(adjacency))
		return (struct interface_search){0};
	return find_interface(router, (struct interface_search){.port = adjacency->port,
	                                                        .vlan = adjacency->vlan});
}

/* Where a packet from `source` belongs; or, for want of a clue, the first port that is up. */
static struct interface_search likely_interface(const struct router *router,
                                                const struct ip_address *source)
{
	struct interface_search search = interface_towards(router, source);

	if (search.found)
		return search;
	while (search.port + 1 < router->config->port_count && !router->views[search.port].link.up)
		search.port++;
	return find_interface(router, search);
}

/* One packet, and all that is known of its way. */
struct inquiry {
	const struct router *router;
	const struct firewall_report *firewall;
	struct firewall_status status;
	struct probe probe;
	struct interface_view in;

	bool has_flow;
	struct flow_report flow;
	enum flow_direction direction;

	struct probe_outcome outcome;
};

static int choose_interface(struct inquiry *inquiry, const struct control_call *call,
                            struct error *error)
{
	const struct router *router = inquiry->router;
	struct interface_search in = {.name = argument_text(call, "in")};
	struct probe *probe = &inquiry->probe;

	in = in.name != NULL ? find_interface(router, in)
	                     : likely_interface(router, &probe->tuple.source);
	if (!in.found) {
		if (in.name == NULL || find_port(router, in.name, error) >= 0)
			error_format(error,
			             "the port's twin has gone\n  restart fwd to get it back");
		return -ENODEV;
	}
	inquiry->in = in.view;
	probe->vlan = in.view.link.vlan;
	probe->iface = find_interface(router, (struct interface_search){.port = in.view.iface.port})
	                       .view.iface;
	/* Skip rp_filter: a made-up source is no reason to refuse the packet. */
	if (argument_text(call, "from") == NULL) {
		probe->vlan = 0;
		probe->iface = in.view.iface;
		probe->iface.rp_filter = RP_FILTER_OFF;
	}
	return 0;
}

/* The destination that is routed: the packet's own, unless its connection translates it. */
static const struct ip_address *routed_destination(const struct inquiry *inquiry)
{
	if (inquiry->has_flow && flow_report_is_translated(&inquiry->flow, inquiry->status.needs))
		return &inquiry->flow.tuples[!inquiry->direction].source;
	return &inquiry->probe.tuple.destination;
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

	if (reason_of_verdict(inquiry->outcome.verdict) != PUNT_LOCAL ||
	    (tuple->protocol != IPPROTO_TCP && tuple->protocol != IPPROTO_UDP))
		return NULL;
	return services_listener(inquiry->router->services,
	                         &(struct endpoint){tuple->destination, tuple->destination_port},
	                         tuple->protocol == IPPROTO_UDP);
}

/* Why a packet is left to Linux, or kept from its service, where its reason does not say. */
static struct cause cause_of_punt(const struct inquiry *inquiry, bool is_unserved)
{
	enum reason reason = reason_of_verdict(inquiry->outcome.verdict);
	enum ip_family family = inquiry->probe.tuple.destination.family;
	const struct firewall_entry *rule = deciding_rule(inquiry);
	struct cause cause = {0};

	if (reason == PUNT_SLOW_PORT) {
		struct interface_search out =
			interface_towards(inquiry->router, routed_destination(inquiry));

		cause = inquiry->in.slow_causes[family];
		cause_inherit(&cause, cause_text(&out.view.slow_egress));
		cause_set(&cause, "another of its equal paths is left to Linux");
	}
	if (reason != PUNT_FIREWALL && !is_unserved)
		return cause;
	if (is_unserved)
		cause = inquiry->in.unserved[family];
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
		struct interface_search out = {.port = outcome->verdict, .vlan = outcome->vlan};

		out = find_interface(inquiry->router, out);
		return json_pack("{s:s, s:o, s:o}", "action", "forward", "out",
		                 control_text(out.view.link.name), "mac", stats_mac(outcome->mac));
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
		ip_address_text(&tuple->source).text, "in", control_text(inquiry->in.link.name),
		"route", "rule", rule_json(inquiry), "flow", connection_json(inquiry),
		"translation",
		inquiry->has_flow ? flow_translation_json(&inquiry->flow, inquiry->direction,
	                                                  inquiry->status.needs)
				  : NULL);

	mirror_match_route(inquiry->router->mirror, routed_destination(inquiry), add_route, answer);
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
