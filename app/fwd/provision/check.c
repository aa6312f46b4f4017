/*
 * Checks the entries against each other and against the ports.
 *
 * The config must give a TAP all that its routes need, so a lack there is an error. Needing another
 * interface is an error if fwd is about to create the namespace, and otherwise a warning.
 */
#include <errno.h>
#include <search.h>
#include <stdio.h>
#include <string.h>

#include "fwd/base/log.h"
#include "provision/address.h"
#include "provision/neighbor.h"
#include "provision/route.h"
#include "provision/undo_log.h"
#include "syntax/lines.h"
#include "syntax/suggest.h"

enum {
	IPV6_CONNECTED_METRIC = 256,
	WARNINGS_MAX = 10,
};

struct checker {
	struct provision *provision;
	const struct provision_site *site;
	bool namespace_is_new;
	struct origin origin; /* of the entry being checked */
	unsigned warnings;
	struct error *error;
};

/* Turns the result of error_set() into a warning, unless the namespace will be new. */
static int warn_if_possible(struct checker *checker, int result)
{
	if (checker->namespace_is_new)
		return result;
	if (checker->warnings++ < WARNINGS_MAX)
		log_warning("%s:%u: unless another interface in the namespace provides for it, %s",
		            checker->origin.path, checker->origin.line, checker->error->text);
	return 0;
}

static const struct provision_twin *find_twin(const struct checker *checker, const char *name)
{
	for (unsigned i = 0; i < checker->site->twin_count; i++) {
		if (strcmp(name, checker->site->twins[i].name) == 0 ||
		    strcmp(name, checker->site->twins[i].interface) == 0)
			return &checker->site->twins[i];
	}
	return NULL;
}

/* Whether it is an XDP port, whose subnets only Linux knows. "" stands for any device. */
static bool may_be_borrowed(const struct checker *checker, const char *device)
{
	const struct provision_twin *twin = find_twin(checker, device);
	bool any = false;

	for (unsigned i = 0; i < checker->site->twin_count; i++)
		any |= checker->site->twins[i].is_borrowed;
	return twin != NULL ? twin->is_borrowed : any;
}

static int refuse_device(const struct checker *checker, const char *name)
{
	struct suggestion suggestion = {.word = name};

	for (unsigned i = 0; i < checker->site->twin_count; i++)
		suggestion_offer(&suggestion, checker->site->twins[i].name);
	return error_set(checker->error, ENODEV, "dev %s names no port%s", name,
	                 suggestion_cure(&suggestion));
}

static int check_mtu(const struct checker *checker, const char *device, enum ip_family family)
{
	const struct provision_twin *twin = find_twin(checker, device);

	if (twin != NULL && family == IPV6 && twin->mtu < IPV6_MTU_MIN)
		return error_set(
			checker->error, EINVAL,
			"port %s has no IPv6, as its MTU is %u\n  raise its mtu to %d or more",
			twin->name, twin->mtu, IPV6_MTU_MIN);
	return 0;
}

static int check_neighbor(const struct checker *checker, struct provision_neighbor *neighbor)
{
	if (neighbor->device[0] == '\0') {
		const struct provision_address *link =
			address_on_link_with(checker->provision, "", &neighbor->address);

		if (link == NULL || address_is_ipv6_link_local(&neighbor->address))
			return error_set(
				checker->error, EINVAL,
				"no subnet tells the port of the neighbour %s\n  add `dev PORT`",
				ip_address_text(&neighbor->address).text);
		memcpy(neighbor->device, link->device, IFNAMSIZ);
	}
	if (find_twin(checker, neighbor->device) == NULL)
		return refuse_device(checker, neighbor->device);
	return check_mtu(checker, neighbor->device, neighbor->address.family);
}

static bool leads_directly(const struct route_spec *spec, const char *device)
{
	if (spec->family == IPV4 && spec->scope < RT_SCOPE_LINK)
		return false;
	return spec->nexthop_count > 0 && !spec->nexthops[0].has_gateway &&
	       (device[0] == '\0' || strcmp(device, spec->nexthops[0].device) == 0);
}

static bool has_direct_route(const struct provision *provision,
                             const struct provision_nexthop *nexthop)
{
	for (unsigned length = 0; length <= ip_bits(nexthop->gateway.family); length++) {
		struct ip_prefix prefix = ip_prefix_of(&nexthop->gateway, length);
		const struct provision_route *route;

		for (size_t cursor = 0;
		     (route = route_find(provision, &prefix, &cursor)) != NULL;) {
			if (leads_directly(route->spec, nexthop->device))
				return true;
		}
	}
	return false;
}

static bool is_broadcast_of(const struct provision_address *link, const struct ip_address *address)
{
	uint32_t host_mask = UINT32_MAX >> (link->prefix.length % 32), value;

	memcpy(&value, address->bytes, sizeof(value));
	return address->family == IPV4 && link->prefix.length < 31 &&
	       (be32toh(value) & host_mask) == host_mask;
}

static int check_gateway(struct checker *checker, const struct provision_nexthop *nexthop,
                         const struct provision_address *link)
{
	const struct ip_address *gateway = &nexthop->gateway;
	bool link_local = address_is_ipv6_link_local(gateway);
	const char *scope = link_local || gateway->family == IPV4 ? nexthop->device : "";
	struct ip_text text = ip_address_text(gateway);

	if ((gateway->family == IPV6 || nexthop->onlink) &&
	    address_equal_to(checker->provision, scope, gateway) != NULL)
		return error_set(checker->error, EINVAL,
		                 "the gateway %s is the router's own address", text.text);
	if (link != NULL && is_broadcast_of(link, gateway))
		return error_set(checker->error, EINVAL,
		                 "the gateway %s is the broadcast address of port %s", text.text,
		                 link->device);
	if (link != NULL || link_local || nexthop->onlink ||
	    has_direct_route(checker->provision, nexthop) ||
	    may_be_borrowed(checker, nexthop->device))
		return 0;
	if (nexthop->device[0] != '\0')
		return error_set(checker->error, ENETUNREACH,
		                 "the gateway %s is on no subnet of port %s\n"
		                 "  give the port an address beside it, or add `onlink`",
		                 text.text, nexthop->device);
	return warn_if_possible(
		checker, error_set(checker->error, ENETUNREACH,
	                           "the gateway %s is on no port's subnet\n"
	                           "  give a port an address beside it, or add `dev PORT onlink`",
	                           text.text));
}

static int check_nexthop(struct checker *checker, struct route_spec *spec,
                         struct provision_nexthop *nexthop)
{
	const struct provision_address *link = NULL;
	int result;

	if (nexthop->device[0] != '\0' && find_twin(checker, nexthop->device) == NULL) {
		spec->leaves_twins = true;
		return strcmp(nexthop->device, "lo") == 0
		               ? 0
		               : warn_if_possible(checker, refuse_device(checker, nexthop->device));
	}
	result = check_mtu(checker, nexthop->device,
	                   nexthop->has_gateway ? nexthop->gateway.family : spec->family);
	if (result != 0 || !nexthop->has_gateway)
		return result;
	link = address_on_link_with(checker->provision, nexthop->device, &nexthop->gateway);
	spec->leaves_twins |= link == NULL && nexthop->device[0] == '\0';
	if (link != NULL && nexthop->device[0] == '\0')
		memcpy(nexthop->subnet_device, link->device, IFNAMSIZ);
	return check_gateway(checker, nexthop, link);
}

static int check_source(struct checker *checker, const struct route_spec *spec)
{
	const struct ip_address *source = &spec->source;
	int result;

	if (!spec->has_source || address_is_loopback(source) ||
	    address_is_ipv6_link_local(source) ||
	    address_equal_to(checker->provision, "", source) != NULL)
		return 0;
	result = error_set(checker->error, EADDRNOTAVAIL,
	                   "src %s is not an address of any port\n"
	                   "  add it as an `address` under its [port NAME]",
	                   ip_address_text(source).text);
	/* A `proto kernel` route has its source on its own port, so that is an error. */
	return spec->protocol == RTPROT_KERNEL && !spec->leaves_twins
	               ? result
	               : warn_if_possible(checker, result);
}

static int check_spec(struct checker *checker, struct route_spec *spec)
{
	int result = 0;

	spec->checked = true;
	spec->leaves_twins = spec->nexthop_count == 0;
	for (unsigned i = 0; result == 0 && i < spec->nexthop_count; i++)
		result = check_nexthop(checker, spec, &spec->nexthops[i]);
	return result ?: check_source(checker, spec);
}

/* Whether Linux makes the route by itself. A pasted listing has those too. */
static bool is_automatic(const struct provision_route *route)
{
	const struct route_spec *spec = route->spec;

	return spec->protocol == RTPROT_KERNEL && spec->nexthop_count == 1 &&
	       !spec->nexthops[0].has_gateway &&
	       (spec->table == RT_TABLE_LOCAL || address_is_loopback(&route->prefix.address) ||
	        (address_is_ipv6_link_local(&route->prefix.address) && route->prefix.length == 64 &&
	         spec->table == RT_TABLE_MAIN));
}

static bool restates_subnet(const struct route_spec *spec, const struct provision_address *address)
{
	return spec->type == RTN_UNICAST && spec->nexthop_count == 1 && !route_has_metrics(spec) &&
	       leads_directly(spec, address->device) &&
	       (!spec->has_source ||
	        memcmp(&spec->source, &address->prefix.address, sizeof(spec->source)) == 0);
}

/* Looks at the routes that would stand where Linux puts the address's connected route. */
static int check_subnet(struct checker *checker, const struct provision_address *address)
{
	struct ip_prefix subnet = address_subnet(address);
	uint32_t metric = subnet.address.family == IPV4 ? 0 : IPV6_CONNECTED_METRIC;
	struct provision_route *route;

	if (subnet.address.family == IPV4 && ip_prefix_is_host(&subnet))
		return 0;
	for (size_t cursor = 0;
	     (route = route_find(checker->provision, &subnet, &cursor)) != NULL;) {
		if (route->metric != metric || route->spec->table != RT_TABLE_MAIN)
			continue;
		checker->origin = (struct origin){route->spec->path, route->line};
		if (restates_subnet(route->spec, address))
			route->stage = STAGE_NEVER;
		else if (route->verb == VERB_ADD && route->stage != STAGE_NEVER)
			return error_set(
				checker->error, EEXIST,
				"%s is the subnet of port %s, so Linux has a route to it\n"
				"  give this one another metric, or start it with `route replace`",
				ip_prefix_text(&subnet).text, address->device);
	}
	return 0;
}

static int check_entries(struct checker *checker)
{
	struct provision *provision = checker->provision;
	int result = 0;

	for (size_t i = 0; result == 0 && i < provision->addresses.count; i++) {
		const struct provision_address *address = &provision->addresses.items[i];

		checker->origin = address->origin;
		result = check_mtu(checker, address->device, address->prefix.address.family)
		                 ?: check_subnet(checker, address);
	}
	for (size_t i = 0; result == 0 && i < provision->neighbors.count; i++) {
		checker->origin = provision->neighbors.items[i].origin;
		result = check_neighbor(checker, &provision->neighbors.items[i]);
	}
	for (size_t i = 0; result == 0 && i < provision->routes.count; i++) {
		struct provision_route *route = &provision->routes.items[i];

		checker->origin = (struct origin){route->spec->path, route->line};
		if (!route->spec->checked)
			result = check_spec(checker, route->spec);
		if (is_automatic(route))
			route->stage = STAGE_NEVER;
	}
	return locate_error(result, checker->origin.path, checker->origin.line, checker->error);
}

static void name_interface(const struct provision_site *site, char device[IFNAMSIZ])
{
	for (unsigned i = 0; i < site->twin_count; i++) {
		if (strcmp(device, site->twins[i].name) == 0) {
			memcpy(device, site->twins[i].interface, IFNAMSIZ);
			return;
		}
	}
}

static void name_nexthop_interfaces(const void *node, VISIT visit, void *site)
{
	struct route_spec *spec = *(struct route_spec *const *)node;

	for (unsigned i = 0; (visit == postorder || visit == leaf) && i < spec->nexthop_count;
	     i++) {
		name_interface(site, spec->nexthops[i].device);
		name_interface(site, spec->nexthops[i].subnet_device);
	}
}

/* Replaces ports' names by Linux's, so that entries compare with those of another config. */
static void name_interfaces(struct provision *provision, struct provision_site site)
{
	for (size_t i = 0; i < provision->addresses.count; i++)
		name_interface(&site, provision->addresses.items[i].device);
	for (size_t i = 0; i < provision->neighbors.count; i++)
		name_interface(&site, provision->neighbors.items[i].device);
	neighbor_sort(provision);
	twalk_r(provision->route_specs, name_nexthop_interfaces, &site);
}

int provision_check(struct provision *provision, const struct provision_site *site,
                    struct error *error)
{
	struct checker checker = {
		.provision = provision,
		.site = site,
		.namespace_is_new = !netns_exists(site->netns),
		.error = error,
	};
	int result = check_entries(&checker) ?: neighbor_check_repeats(provision, error);

	if (checker.warnings > WARNINGS_MAX)
		log_warning("%u more routes need an interface that is not a port",
		            checker.warnings - WARNINGS_MAX);
	if (result != 0)
		return result;
	name_interfaces(provision, *site);
	provision->undo_log = undo_log_new(provision);
	return provision->undo_log == NULL ? error_set(error, ENOMEM, "out of memory") : 0;
}
