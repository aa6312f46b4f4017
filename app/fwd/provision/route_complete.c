#include <errno.h>
#include <string.h>

#include "provision/address.h"
#include "provision/route_draft.h"

enum {
	IPV6_DEFAULT_METRIC = 1024,
};

static bool takes_no_nexthop(const struct route_spec *spec)
{
	return spec->type >= RTN_BLACKHOLE;
}

static enum ip_family family_of_default(const struct route_draft *draft)
{
	const struct route_spec *spec = draft->route.spec;
	bool ipv6_gateway = false;

	if (draft->command->has_family)
		return draft->command->family;
	if (spec->has_source)
		return spec->source.family;
	/* These attributes imply IPv6. */
	if (draft->parts & (PART_PREFERENCE | PART_EXPIRES))
		return IPV6;
	/* `ip route` names a gateway's family only where it is not the route's. */
	if (draft->command->verb == VERB_NONE && draft->via_names_family)
		return IPV4;
	for (unsigned i = 0; i < spec->nexthop_count; i++) {
		if (spec->nexthops[i].has_gateway && spec->nexthops[i].gateway.family == IPV4)
			return IPV4;
		ipv6_gateway |= spec->nexthops[i].has_gateway;
	}
	return ipv6_gateway ? IPV6 : IPV4;
}

static int complete_prefix(struct route_draft *draft, struct error *error)
{
	struct ip_prefix *prefix = &draft->route.prefix;
	struct ip_prefix network = ip_prefix_of(&prefix->address, prefix->length);

	if (!(draft->parts & PART_DESTINATION))
		return error_set(
			error, EINVAL,
			"the route has no destination\n  start it with a prefix or `default`");
	if (memcmp(prefix, &network, sizeof(network)) != 0)
		return error_set(
			error, EINVAL,
			"%s has host bits set\n  write %s for the network, or %s for the host",
			ip_prefix_text(prefix).text, ip_prefix_text(&network).text,
			ip_address_text(&prefix->address).text);
	if (draft->is_default)
		prefix->address.family = family_of_default(draft);
	draft->route.spec->family = prefix->address.family;
	return command_check_family(draft->command, &prefix->address, error);
}

static int check_gateway(const struct route_spec *spec, const struct provision_nexthop *nexthop,
                         struct error *error)
{
	const struct ip_address *gateway = &nexthop->gateway;

	if (spec->family == IPV6 && gateway->family == IPV4)
		return error_set(error, EINVAL, "an IPv6 route cannot have the IPv4 gateway %s",
		                 ip_address_text(gateway).text);
	if (!address_is_unicast(gateway))
		return error_set(error, EINVAL, "%s is not an address that a gateway can have",
		                 ip_address_text(gateway).text);
	if (nexthop->device[0] == '\0' && (nexthop->onlink || address_is_ipv6_link_local(gateway)))
		return error_set(
			error, EINVAL, "the %s gateway %s could be on any link\n  add `dev PORT`",
			nexthop->onlink ? "onlink" : "link-local", ip_address_text(gateway).text);
	if (spec->type != RTN_UNICAST)
		return error_set(error, EINVAL, "a route of this type takes no gateway");
	if (spec->family == IPV4 && spec->scope >= RT_SCOPE_LINK)
		return error_set(
			error, EINVAL,
			"a route with link or host scope takes no gateway\n  remove `scope`");
	return 0;
}

static int check_nexthop(const struct route_spec *spec, const struct provision_nexthop *nexthop,
                         struct error *error)
{
	for (const struct provision_nexthop *other = spec->nexthops;
	     spec->family == IPV6 && other < nexthop; other++) {
		if (nexthop->has_gateway &&
		    memcmp(other, nexthop, offsetof(struct provision_nexthop, onlink)) == 0)
			return error_set(
				error, EEXIST,
				"the next hop %s is given twice\n  give it once, with a `weight`",
				ip_address_text(&nexthop->gateway).text);
	}
	if (nexthop->has_gateway)
		return check_gateway(spec, nexthop, error);
	if (nexthop->device[0] == '\0' || nexthop->onlink)
		return error_set(error, EINVAL, "%s\n  add `via GATEWAY`%s",
		                 nexthop->onlink ? "`onlink` describes a gateway"
		                                 : "a next hop leads nowhere",
		                 nexthop->onlink ? "" : " or `dev PORT`");
	if (spec->family == IPV6 && spec->nexthop_count > 1)
		return error_set(error, EINVAL,
		                 "each next hop of an IPv6 multipath route needs `via`");
	return 0;
}

static int check_nexthops(const struct route_draft *draft, struct error *error)
{
	const struct route_spec *spec = draft->route.spec;
	int result = 0;

	if (takes_no_nexthop(spec) && spec->nexthop_count > 0)
		return error_set(
			error, EINVAL,
			"a blackhole, unreachable, prohibit or throw route has no next hop\n"
			"  remove `via` and `dev`");
	if (!takes_no_nexthop(spec) && spec->nexthop_count == 0)
		return error_set(
			error, EINVAL,
			"the route to %s leads nowhere%s\n"
			"  add `via GATEWAY`, `dev PORT` or `nexthop` lines",
			ip_prefix_text(&draft->route.prefix).text,
			draft->parts & PART_NHID ? ": nexthop objects are not supported here" : "");
	for (unsigned i = 0; result == 0 && i < spec->nexthop_count; i++)
		result = check_nexthop(spec, &spec->nexthops[i], error);
	return result;
}

static void drop_placeholders(struct route_spec *spec)
{
	/* Drop `dev lo`, which Linux prints for an IPv6 blackhole. */
	if (takes_no_nexthop(spec) && spec->nexthop_count == 1 && !spec->nexthops[0].has_gateway &&
	    strcmp(spec->nexthops[0].device, "lo") == 0)
		spec->nexthop_count = 0;
	for (unsigned i = 0; spec->family == IPV4 && i < spec->nexthop_count; i++) {
		struct provision_nexthop *nexthop = &spec->nexthops[i];

		if (nexthop->gateway.family == IPV4 && address_is_unspecified(&nexthop->gateway))
			nexthop->has_gateway = false;
	}
}

static uint8_t default_scope(const struct route_draft *draft)
{
	const struct route_spec *spec = draft->route.spec;

	if (spec->family == IPV6 || spec->nexthop_count == 0 || draft->multipath ||
	    spec->nexthops[0].has_gateway)
		return RT_SCOPE_UNIVERSE;
	return spec->type == RTN_LOCAL ? RT_SCOPE_HOST : RT_SCOPE_LINK;
}

static void fill_defaults(struct route_draft *draft)
{
	struct route_spec *spec = draft->route.spec;

	if (!(draft->parts & PART_TYPE))
		spec->type = RTN_UNICAST;
	if (!(draft->parts & PART_PROTOCOL))
		spec->protocol = RTPROT_BOOT;
	if (!(draft->parts & PART_SCOPE))
		spec->scope = default_scope(draft);
	if (spec->table == RT_TABLE_UNSPEC)
		spec->table = spec->type >= RTN_LOCAL && spec->type <= RTN_ANYCAST ? RT_TABLE_LOCAL
		                                                                   : RT_TABLE_MAIN;
	if (spec->family == IPV6 && draft->route.metric == 0)
		draft->route.metric = IPV6_DEFAULT_METRIC;
}

int route_complete(struct route_draft *draft, struct error *error)
{
	struct route_spec *spec = draft->route.spec;
	int result = complete_prefix(draft, error);

	if (result != 0)
		return result;
	drop_placeholders(spec);
	fill_defaults(draft);
	if (spec->has_source && spec->source.family != spec->family)
		return error_set(error, EINVAL, "an %s route cannot have src %s",
		                 ip_family_name(spec->family), ip_address_text(&spec->source).text);
	if (spec->family == IPV4 && (draft->parts & (PART_PREFERENCE | PART_EXPIRES)))
		return error_set(error, EINVAL,
		                 "only IPv6 routes have `pref` and `expires`\n"
		                 "  IPv4 routes are ranked by `metric`");
	if (spec->family == IPV4 && spec->type == RTN_LOCAL && spec->scope != RT_SCOPE_HOST)
		return error_set(error, EINVAL, "a local route has host scope\n  remove `scope`");
	return check_nexthops(draft, error);
}
