/*
 * What the fast path would do with one packet. Arguments: `address`; and, as the flags of
 * `fwdctl route get` have them, `from`, `in`, `protocol`, `sport`, `dport`, `size` and `ttl`.
 */
#include <netinet/in.h>

#include "command/arguments.h"
#include "command/probe.h"
#include "command/tables.h"
#include "router/stats.h"
#include "syntax/value.h"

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
	            : view->iface.port == search->port && view->link.vlan == search->vlan) {
		search->found = true;
		search->view = *view;
	}
}

static struct interface_search find_interface(const struct router *router,
                                              struct interface_search search)
{
	for (unsigned port = 0; port < router->config->port_count; port++)
		consider(&router->views[port], &search);
	mirror_list_vlans(router->mirror, consider, &search);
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

static int read_addresses(struct probe *probe, const struct control_call *call, struct error *error)
{
	struct ip_address *source = &probe->source.address;
	const char *address = argument_text(call, "address") ?: "";

	if (value_address(address, &probe->destination.address, error) != 0)
		return -EINVAL;
	/* Make up a source that nobody has (RFC 5737, RFC 3849). */
	ip_address_parse(probe->destination.address.family == IPV4 ? "203.0.113.254"
	                                                           : "2001:db8:ffff:ffff::fffe",
	                 source);
	if (argument_address(call, "from", source, error) != 0)
		return -EINVAL;
	if (source->family != probe->destination.address.family)
		return error_set(error, EINVAL,
		                 "%s is %s, and the destination is not\n"
		                 "  give two addresses of one family",
		                 ip_address_text(source).text, ip_family_name(source->family));
	return 0;
}

static int read_packet(struct probe *probe, const struct control_call *call, struct error *error)
{
	static const char *const protocols[] = {"tcp", "udp", NULL};
	uint32_t sport = 49152, dport = 9, size = PROBE_SIZE_MIN, ttl = 64;
	int protocol = value_choice("protocol", argument_text(call, "protocol") ?: "tcp", protocols,
	                            error);

	if (protocol < 0 || read_addresses(probe, call, error) ||
	    argument_number(call, "sport", 0, UINT16_MAX, &sport, error) ||
	    argument_number(call, "dport", 0, UINT16_MAX, &dport, error) ||
	    argument_number(call, "size", PROBE_SIZE_MIN, MTU_MAX, &size, error) ||
	    argument_number(call, "ttl", 0, UINT8_MAX, &ttl, error))
		return -EINVAL;
	probe->protocol = protocol == 0 ? IPPROTO_TCP : IPPROTO_UDP;
	probe->source.port = sport;
	probe->destination.port = dport;
	probe->size = size;
	probe->ttl = ttl;
	return 0;
}

static void add_route(const struct listed_route *route, void *answer)
{
	json_object_set_new(answer, "route", route_json(route));
}

static json_t *verdict_json(const struct router *router, const struct probe *probe,
                            const struct interface_view *in, const struct probe_outcome *outcome)
{
	enum reason reason = reason_of_verdict(outcome->verdict);
	const char *service = NULL;
	struct cause cause = {0};

	if (verdict_is_port(outcome->verdict)) {
		struct interface_search out = {.port = outcome->verdict, .vlan = outcome->vlan};

		out = find_interface(router, out);
		return json_pack("{s:s, s:o, s:o}", "action", "forward", "out",
		                 control_text(out.view.link.name), "mac", stats_mac(outcome->mac));
	}
	if (reason == PUNT_LOCAL)
		service = services_listener(router->services, &probe->destination,
		                            probe->protocol == IPPROTO_UDP);
	if (service != NULL)
		return json_pack("{s:s, s:s}", "action", "consume", "service", service);
	if (reason == PUNT_SLOW_PORT) {
		struct interface_search out =
			interface_towards(router, &probe->destination.address);

		cause = in->slow_causes[probe->destination.address.family];
		cause_inherit(&cause, cause_text(&out.view.slow_egress));
		cause_set(&cause, "another of its equal paths is left to Linux");
	}
	return json_pack("{s:s, s:s, s:s, s:o*}", "action",
	                 reason_is_drop(reason) ? "drop" : "punt", "reason", reasons[reason].name,
	                 "meaning", reasons[reason].meaning, "cause",
	                 cause_text(&cause) != NULL ? control_text(cause.text) : NULL);
}

json_t *command_route_get(struct command_context *context, struct control_call *call,
                          struct error *error)
{
	const struct router *router = context->router;
	struct interface_search in = {.name = argument_text(call, "in")};
	bool has_source = argument_text(call, "from") != NULL;
	struct probe_outcome outcome;
	struct probe probe = {0};
	json_t *answer;

	if (read_packet(&probe, call, error) != 0)
		return NULL;
	in = in.name != NULL ? find_interface(router, in)
	                     : likely_interface(router, &probe.source.address);
	if (!in.found) {
		if (in.name == NULL || find_port(router, in.name, error) >= 0)
			error_format(error,
			             "the port's twin has gone\n  restart fwd to get it back");
		return NULL;
	}
	probe.vlan = in.view.link.vlan;
	probe.iface = router->views[in.view.iface.port].iface;
	/* Skip rp_filter: a made-up source is no reason to refuse the packet. */
	if (!has_source) {
		probe.vlan = 0;
		probe.iface = in.view.iface;
		probe.iface.rp_filter = RP_FILTER_OFF;
	}
	if (probe_run(router->fib, &probe, &outcome) != 0) {
		error_format(error, "out of memory");
		return NULL;
	}
	answer = json_pack("{s:s, s:s, s:o, s:n}", "address",
	                   ip_address_text(&probe.destination.address).text, "from",
	                   ip_address_text(&probe.source.address).text, "in",
	                   control_text(in.view.link.name), "route");
	mirror_match_route(router->mirror, &probe.destination.address, add_route, answer);
	json_object_update_new(answer, verdict_json(router, &probe, &in.view, &outcome));
	return answer;
}
