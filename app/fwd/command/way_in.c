#include "command/way_in.h"

#include "command/arguments.h"
#include "fwd/mirror/listing.h"

const struct interface_view *interface_towards(const struct router *router, uint32_t id,
                                               const struct ip_address *address)
{
	const struct table *table = fib_table(router->fib, address->family, id);
	const struct adjacency *adjacency = adjacency_sample(nexthop_adjacency(
		&router->fib->nexthops,
		table != NULL ? table_lookup(table, address->bytes) : NEXTHOP_NONE));

	return adjacency_has_interface(adjacency)
	               ? interface_with_id(mirror_interfaces(router->mirror),
	                                   adjacency_iface_id(adjacency))
	               : NULL;
}

static const struct interface_view *named_interface(const struct router *router, const char *name,
                                                    struct error *error)
{
	const struct interface_table *interfaces = mirror_interfaces(router->mirror);

	for (size_t i = 0; i < interfaces->count; i++) {
		const struct interface_view *view = &interfaces->sorted[i];

		if (strcmp(view->link.name, name) != 0)
			continue;
		if (view->kind != INTERFACE_VRF)
			return view->iface.bond != 0 ? interface_bond(interfaces, view) : view;
		error_format(error, "%s is a VRF\n  give one of its interfaces, or use --vrf",
		             name);
		return NULL;
	}
	if (find_port(router, name, error) >= 0)
		error_format(error, "the port's twin has gone\n  restart fwd to get it back");
	return NULL;
}

/* Of those in the VRF with this number, the first in the ports' order that is up, or else any. */
static const struct interface_view *first_interface(const struct interface_table *interfaces,
                                                    unsigned vrf)
{
	const struct interface_view *best = NULL;

	for (size_t i = 0; i < interfaces->count; i++) {
		const struct interface_view *view = &interfaces->sorted[i];

		if (view->kind == INTERFACE_VRF || view->iface.vrf != vrf ||
		    interface_bond(interfaces, view) != NULL)
			continue;
		if (best == NULL || view->link.up > best->link.up ||
		    (view->link.up == best->link.up &&
		     iface_id_of(&view->iface) < iface_id_of(&best->iface)))
			best = view;
	}
	return best;
}

/* Where a packet from `source` belongs; or, for want of a clue, the first interface. */
static const struct interface_view *likely_interface(const struct router *router,
                                                     const struct interface_view *vrf,
                                                     const struct ip_address *source,
                                                     struct error *error)
{
	const unsigned number = vrf != NULL ? vrf->iface.vrf : 0;
	const struct interface_view *view = interface_towards(
		router, vrf != NULL ? vrf->iface.vrf_table : TABLE_ID_MAIN, source);

	if (view == NULL || view->iface.vrf != number)
		view = first_interface(mirror_interfaces(router->mirror), number);
	if (view == NULL && vrf != NULL)
		error_format(error,
		             "no port's interface is in %s\n  ask Linux: ip route get vrf %s ...",
		             vrf->link.name, vrf->link.name);
	else if (view == NULL)
		error_format(error,
		             "each port's twin is in a VRF, or has gone\n  give --vrf or --in");
	return view;
}

const struct interface_view *way_in_choose(const struct router *router,
                                           const struct control_call *call,
                                           const struct ip_address *source, struct error *error)
{
	const char *name = argument_text(call, "in"), *vrf_name = argument_text(call, "vrf");
	const struct interface_view *vrf =
		vrf_name != NULL ? find_vrf(router->mirror, vrf_name, error) : NULL;
	const struct interface_view *view;

	if (vrf_name != NULL && vrf == NULL)
		return NULL;
	if (name == NULL)
		return likely_interface(router, vrf, source, error);
	view = named_interface(router, name, error);
	if (view == NULL || vrf == NULL || view->iface.vrf == vrf->iface.vrf)
		return view;
	error_format(error, "%s is not in %s\n  give only one of --in and --vrf", view->link.name,
	             vrf->link.name);
	return NULL;
}
