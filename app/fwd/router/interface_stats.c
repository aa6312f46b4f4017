#include "router/interface_stats.h"

#include "control/socket.h"
#include "fwd/mirror/link/bond.h"
#include "fwd/mirror/listing.h"
#include "router/stats.h"

struct interface_report {
	const struct router *router;
	const struct interface_table *table;
	const json_t *ports;
};

static json_t *name_json(const struct interface_view *view)
{
	return view != NULL ? control_text(view->link.name) : json_null();
}

static json_t *causes_of(const struct cause causes[IP_FAMILIES])
{
	return stats_causes(cause_text(&causes[IPV4]), cause_text(&causes[IPV6]));
}

json_t *interface_stats_common(json_t *object, const struct interface_table *table,
                               const struct interface_view *view)
{
	json_object_set_new(object, "ifindex", json_integer(view->link.ifindex));
	json_object_set_new(object, "vrf", name_json(interface_vrf(table, view)));
	json_object_set_new(object, "slow_path", causes_of(view->slow_causes));
	json_object_set_new(object, "slow_egress", stats_cause(cause_text(&view->slow_egress)));
	json_object_set_new(object, "unserved", causes_of(view->unserved));
	return object;
}

json_t *interface_stats_bond(const struct interface_table *table, const struct interface_view *twin)
{
	return name_json(interface_bond(table, twin));
}

static json_t *stacked_json(const struct interface_report *report,
                            const struct interface_view *view, struct iface_totals totals)
{
	const struct link *link = &view->link;
	json_t *object =
		json_pack("{s:o, s:b, s:i, s:o}", "name", name_json(view), "link",
	                  link->up && link->carrier, "mtu", link->mtu, "mac", stats_mac(link->mac));

	json_object_set_new(object, "received", json_integer(totals.received));
	json_object_set_new(object, "rx_bytes", json_integer(totals.received_bytes));
	json_object_set_new(object, "sent", json_integer(totals.sent));
	json_object_set_new(object, "tx_bytes", json_integer(totals.sent_bytes));
	return interface_stats_common(object, report->table, view);
}

static json_t *counted_json(const struct interface_report *report,
                            const struct interface_view *view)
{
	return stacked_json(report, view,
	                    iface_totals(&report->router->fib->ifaces, iface_id_of(&view->iface)));
}

static uint64_t count_in(const json_t *port, const char *key)
{
	return json_integer_value(json_object_get(port, key));
}

static json_t *bond_json(const struct interface_report *report, const struct interface_view *bond)
{
	json_t *members = json_array(), *object;
	struct iface_totals totals = {0};

	for (unsigned index = 0; index < report->router->config->port_count; index++) {
		const struct interface_view *member = interface_member(report->table, bond, index);
		const json_t *port = json_array_get(report->ports, index);

		if (member == NULL)
			continue;
		json_array_append_new(members, json_pack("{s:s, s:s}", "port",
		                                         report->router->ports[index].name, "state",
		                                         bond_member_state(bond, member)));
		totals.received += count_in(port, "received");
		totals.received_bytes += count_in(port, "rx_bytes");
		totals.sent += count_in(port, "sent");
		totals.sent_bytes += count_in(port, "tx_bytes");
	}
	object = stacked_json(report, bond, totals);
	json_object_set_new(object, "mode", json_string(bond_mode_name(&bond->link)));
	json_object_set_new(object, "hash_policy", json_string(bond_policy_name(&bond->link)));
	json_object_set_new(object, "members", members);
	return object;
}

/* A twin goes by its port's name. */
static json_t *lower_json(const struct interface_report *report, const struct interface_view *view)
{
	const struct interface_view *lower = interface_lower(report->table, view);

	return lower != NULL && lower->kind == INTERFACE_TWIN
	               ? json_string(report->router->ports[lower->iface.port].name)
	               : name_json(lower);
}

static json_t *vlan_json(const struct interface_report *report, const struct interface_view *vlan)
{
	json_t *object = counted_json(report, vlan);

	json_object_set_new(object, "port", lower_json(report, vlan));
	json_object_set_new(object, "id", json_integer(vlan->iface.vlan));
	return object;
}

static json_t *macvlan_json(const struct interface_report *report,
                            const struct interface_view *macvlan)
{
	json_t *object = counted_json(report, macvlan);

	json_object_set_new(object, "lower", lower_json(report, macvlan));
	return object;
}

static json_t *vrf_json(const struct interface_report *report __rte_unused,
                        const struct interface_view *vrf)
{
	return json_pack("{s:o, s:i, s:I, s:b, s:o, s:[]}", "name", name_json(vrf), "ifindex",
	                 vrf->link.ifindex, "table", (json_int_t)vrf->link.vrf_table, "link",
	                 vrf->link.up, "slow_egress", stats_cause(cause_text(&vrf->slow_egress)),
	                 "interfaces");
}

/* `by_number` has each VRF's object, so that one pass finds the interfaces of all. */
static void list_vrf_members(const struct interface_report *report, json_t *const *by_number)
{
	for (size_t i = 0; i < report->table->count; i++) {
		const struct interface_view *view = &report->table->sorted[i];

		if (view->kind == INTERFACE_VRF || view->iface.vrf == 0)
			continue;
		json_array_append_new(
			json_object_get(by_number[view->iface.vrf], "interfaces"),
			view->kind == INTERFACE_TWIN
				? json_string(report->router->ports[view->iface.port].name)
				: name_json(view));
	}
}

void interface_stats_add(json_t *snapshot, const struct router *router)
{
	static const struct {
		const char *key;
		json_t *(*make)(const struct interface_report *, const struct interface_view *);
	} kinds[INTERFACE_KINDS] = {
		[INTERFACE_BOND] = {"bonds", bond_json},
		[INTERFACE_VLAN] = {"vlans", vlan_json},
		[INTERFACE_MACVLAN] = {"macvlans", macvlan_json},
		[INTERFACE_VRF] = {"vrfs", vrf_json},
	};
	const struct interface_report report = {router, mirror_interfaces(router->mirror),
	                                        json_object_get(snapshot, "ports")};
	json_t *vrfs[VRFS_MAX + 1] = {0};

	for (int kind = INTERFACE_BOND; kind < INTERFACE_KINDS; kind++)
		json_object_set_new(snapshot, kinds[kind].key, json_array());
	for (size_t i = 0; i < report.table->count; i++) {
		const struct interface_view *view = &report.table->sorted[i];
		json_t *object =
			view->kind != INTERFACE_TWIN ? kinds[view->kind].make(&report, view) : NULL;

		if (object != NULL &&
		    json_array_append_new(json_object_get(snapshot, kinds[view->kind].key),
		                          object) == 0 &&
		    view->kind == INTERFACE_VRF)
			vrfs[view->iface.vrf] = object;
	}
	list_vrf_members(&report, vrfs);
}
