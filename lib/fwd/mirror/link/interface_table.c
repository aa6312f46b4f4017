#include "fwd/mirror/link/interface_table.h"

static int compare_index(const void *ifindex, const void *view)
{
	int one = *(const int *)ifindex,
	    other = ((const struct interface_view *)view)->link.ifindex;

	return (one > other) - (one < other);
}

struct interface_view *interface_find(const struct interface_table *table, int ifindex)
{
	return table->count > 0 ? bsearch(&ifindex, table->sorted, table->count,
	                                  sizeof(*table->sorted), compare_index)
	                        : NULL;
}

const struct interface_view *interface_with_id(const struct interface_table *table, uint32_t id)
{
	for (size_t i = 0; i < table->count; i++) {
		if (iface_id_of(&table->sorted[i].iface) == id)
			return &table->sorted[i];
	}
	return NULL;
}

const struct interface_view *interface_next(const struct interface_table *table,
                                            const struct interface_view *view,
                                            enum interface_kind kind)
{
	for (size_t i = view != NULL ? view - table->sorted + 1 : 0; i < table->count; i++) {
		if (table->sorted[i].kind == kind)
			return &table->sorted[i];
	}
	return NULL;
}

struct interface_view *interface_lower(const struct interface_table *table,
                                       const struct interface_view *view)
{
	return view->kind == INTERFACE_VLAN || view->kind == INTERFACE_MACVLAN
	               ? interface_find(table, view->link.parent)
	               : NULL;
}

static struct interface_view *master_of_kind(const struct interface_table *table,
                                             const struct interface_view *view,
                                             enum interface_kind kind)
{
	struct interface_view *master =
		view->link.master != 0 ? interface_find(table, view->link.master) : NULL;

	return master != NULL && master->kind == kind ? master : NULL;
}

struct interface_view *interface_bond(const struct interface_table *table,
                                      const struct interface_view *view)
{
	return view->kind == INTERFACE_TWIN ? master_of_kind(table, view, INTERFACE_BOND) : NULL;
}

const struct interface_view *interface_bond_below(const struct interface_table *table,
                                                  const struct interface_view *view)
{
	while (view != NULL && view->kind != INTERFACE_BOND)
		view = interface_lower(table, view);
	return view;
}

struct interface_view *interface_vrf(const struct interface_table *table,
                                     const struct interface_view *view)
{
	return master_of_kind(table, view, INTERFACE_VRF);
}

const struct interface_view *interface_member(const struct interface_table *table,
                                              const struct interface_view *bond, unsigned port)
{
	const struct interface_view *twin =
		table->twins[port] != 0 ? interface_find(table, table->twins[port]) : NULL;

	return twin != NULL && twin->link.master == bond->link.ifindex ? twin : NULL;
}

bool interface_can_send(const struct interface_table *table, const struct interface_view *view)
{
	const struct interface_view *bond = interface_bond_below(table, view);

	return view->link.carrier && (bond == NULL || bond->iface.members != 0);
}

bool interface_bridges_to(const struct interface_table *table, const struct interface_view *view,
                          const uint8_t mac[MAC_BYTES])
{
	return view->kind == INTERFACE_MACVLAN && view->link.bridges &&
	       bridged_macs_have(table->bridged, view->link.parent, mac);
}

struct adjacency interface_adjacency(const struct interface_view *view)
{
	struct adjacency adjacency = {.kind = ADJACENCY_UNRESOLVED,
	                              .port = view->iface.port,
	                              .vlan = view->iface.vlan,
	                              .macvlan = view->iface.macvlan};

	memcpy(adjacency.source, view->link.mac, MAC_BYTES);
	return adjacency;
}
