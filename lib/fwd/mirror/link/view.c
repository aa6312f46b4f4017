/* Decides, from all that is known of an interface, which of its transit must go through Linux. */
#include "fwd/base/log.h"
#include "fwd/mirror/link/bond.h"
#include "fwd/mirror/link/link_part.h"

static void add_tc_cause(struct cause *cause, const struct link_part *part,
                         const struct interface_view *view, enum direction direction)
{
	bool has_own_program =
		view->kind == INTERFACE_TWIN && part->settings.is_xdp[view->iface.port];

	if (direction == INGRESS && view->link.xdp_program != 0 && !has_own_program)
		cause_set(cause, "%s has an XDP program", view->link.name);
	cause_inherit(cause, cause_text(&view->hooks.tcx[direction]));
	cause_inherit(cause, cause_text(&view->hooks.tc[direction]));
}

/*
 * Frames also pass the qdiscs, filters and programs of all that is below an interface. Those that
 * a bond's member has on ingress concern only that member.
 */
static struct cause tc_cause(const struct link_part *part, const struct interface_table *table,
                             const struct interface_view *view, enum direction direction)
{
	struct cause cause = {0};

	for (; view != NULL; view = interface_lower(table, view)) {
		add_tc_cause(&cause, part, view, direction);
		if (view->kind != INTERFACE_BOND || direction == INGRESS)
			continue;
		for (unsigned port = 0; port < PORTS_MAX; port++) {
			const struct interface_view *member = interface_member(table, view, port);

			if (member != NULL)
				add_tc_cause(&cause, part, member, EGRESS);
		}
	}
	return cause;
}

static struct cause cause_of_bond(const struct interface_table *table,
                                  const struct interface_view *view, enum direction direction)
{
	const struct interface_view *bond = interface_bond_below(table, view);

	return bond != NULL ? bond_cause(table, bond, direction) : (struct cause){0};
}

/*
 * Why Linux may hand an interface's frames to another before any hook of IP's. A VLAN gets its
 * frames before anything else that is on its lower interface, but a macvlan does not.
 */
static const char *diversion_cause(const struct interface_table *table,
                                   const struct interface_view *view)
{
	const struct interface_view *lower = interface_lower(table, view);

	if (link_feeds_master(&view->link) && interface_bond(table, view) == NULL)
		return view->link.master_kind == LINK_BOND
		               ? "it is enslaved to a bond that fwd cannot follow"
		               : "it is enslaved to a bridge or the like";
	if (view->kind == INTERFACE_MACVLAN && lower != NULL &&
	    cause_text(&lower->hooks.stacked) != NULL)
		return lower->hooks.stacked.text;
	return cause_text(&view->hooks.stacked);
}

/* Why fwd cannot tell by which table an interface's packets are routed. */
static const char *vrf_cause(const struct link_part *part, const struct interface_table *table,
                             const struct interface_view *view)
{
	if (link_vrf(&view->link) != 0 && interface_vrf(table, view) == NULL)
		return "its VRF is one more than fwd can follow";
	if (link_vrf(&view->link) != 0 && part->settings.bypass & 1 << BYPASS_RULES)
		return "it is in a VRF, which needs the ip rules that fwd bypasses";
	return view->is_changing_vrf ? "it is changing its VRF" : NULL;
}

static const char *settings_cause(const struct link_part *part, const struct link *link,
                                  enum ip_family family)
{
	if (!link->families[family].forwarding)
		return "forwarding is off";
	if (link->families[family].proxy_ndp)
		return "proxy_ndp is on";
	return part->is_out_of_memory[family] ? "memory for routes has run out" : NULL;
}

/* Linux's loose check is strict on an interface without an address. */
static enum rp_filter rp_filter_of(const struct link *link)
{
	if (link->families[IPV4].rp_filter == 0)
		return RP_FILTER_OFF;
	return link->families[IPV4].rp_filter == 1 || !link->numbered ? RP_FILTER_STRICT
	                                                              : RP_FILTER_LOOSE;
}

/* All of an iface but what its packets need. */
static struct iface iface_of_view(const struct interface_table *table,
                                  const struct interface_view *view)
{
	const struct link *link = &view->link;
	const struct interface_view *vrf =
		view->kind == INTERFACE_VRF ? view : interface_vrf(table, view);
	struct iface iface = {
		.port = view->iface.port,
		.vlan = view->iface.vlan,
		.macvlan = view->iface.macvlan,
		.has_macvlans = view->iface.has_macvlans,
		.is_vrf = vrf == view,
		.vrf = vrf != NULL ? vrf->iface.vrf : 0,
		.vrf_ifindex = vrf != NULL ? vrf->link.ifindex : link_vrf(link),
		.vrf_table = vrf != NULL ? vrf->link.vrf_table : 0,
		.mtu = vrf == view ? RTE_MIN(link->mtu, MTU_MAX) : link->mtu,
		.rp_filter = rp_filter_of(link),
		.has_valid_mark = link->families[IPV4].has_valid_mark,
		.up = link->up,
		.promiscuous = link->promiscuous,
		.ifindex = link->ifindex,
		.group = link->group,
	};

	memcpy(iface.mac, link->mac, MAC_BYTES);
	memcpy(iface.name, link->name, IFACE_NAME_BYTES);
	if (view->kind == INTERFACE_BOND) {
		iface.members = bond_senders(table, view);
		iface.promiscuous = bond_is_promiscuous(table, view);
		iface.policy = bond_policy_of(link);
	}
	return iface;
}

/* `tc` is the cause of its qdiscs, filters and programs on ingress. */
static void derive_ingress(const struct link_part *part, const struct interface_table *table,
                           struct interface_view *view, const char *tc)
{
	unsigned bypass = part->settings.bypass;
	/* These may also give the router's own packets another way out. */
	unsigned rerouting = (1 << BYPASS_RULES | 1 << BYPASS_IPSEC) & ~bypass;
	const char *diversion = diversion_cause(table, view), *vrf = vrf_cause(part, table, view);
	struct cause bond = cause_of_bond(table, view, INGRESS);
	struct iface *iface = &view->iface;

	for (int family = 0; family < IP_FAMILIES; family++) {
		struct cause *cause = &view->slow_causes[family],
			     *unserved = &view->unserved[family];
		bool is_plain = !link_feeds_master(&view->link) && vrf == NULL &&
		                !part->is_out_of_memory[family] &&
		                namespace_cause_among(part->causes, family, rerouting) == NULL;

		cause_inherit(cause, link_feeds_master(&view->link) ? diversion : NULL);
		cause_inherit(cause, settings_cause(part, &view->link, family));
		cause_inherit(cause, diversion);
		cause_inherit(cause, cause_text(&bond));
		cause_inherit(cause, tc);
		cause_inherit(cause, namespace_cause(part->causes, family, bypass));
		cause_inherit(cause, vrf);
		iface->fast_families |= (cause_text(cause) == NULL) << family;
		iface->plainly_routed |= is_plain << family;
		cause_inherit(unserved, tc);
		cause_inherit(unserved, namespace_input_cause(part->causes, family, bypass));
		cause_inherit(unserved, iface->vrf == 0 && iface->vrf_ifindex != 0 ? vrf : NULL);
		iface->unserved |= (cause_text(unserved) != NULL) << family;
		iface->unjudged |=
			(diversion != NULL || vrf != NULL || cause_text(unserved) != NULL)
			<< family;
	}
}

/* All of a view but what concerns its ingress, for which it sets `tc`. */
static struct interface_view derive_egress(const struct link_part *part,
                                           const struct interface_table *table,
                                           const struct interface_view *found, struct cause *tc)
{
	struct cause out = tc_cause(part, table, found, EGRESS);
	struct interface_view view = {
		.link = found->link,
		.hooks = found->hooks,
		.kind = found->kind,
		.is_outdated = found->is_outdated,
		.is_numbering_outdated = found->is_numbering_outdated,
		.is_changing_vrf = found->is_changing_vrf,
		.foreign_member = found->foreign_member,
		.slow_egress = cause_of_bond(table, found, EGRESS),
		.iface = iface_of_view(table, found),
	};

	/* No frame comes in by a VRF's device, so Linux runs none of its filters on ingress. */
	*tc = found->kind != INTERFACE_VRF ? tc_cause(part, table, found, INGRESS)
	                                   : (struct cause){0};
	if (part->settings.bypass & 1 << BYPASS_TC) {
		view.bypassed = cause_text(tc) != NULL ? *tc : out;
		*tc = out = (struct cause){0};
	}
	cause_inherit(&view.slow_egress, cause_text(&out));
	if (found->kind == INTERFACE_VRF && part->settings.bypass & 1 << BYPASS_RULES)
		cause_set(&view.slow_egress, "a VRF needs the ip rules that fwd bypasses");
	return view;
}

/*
 * Either the bond takes a member's frames, and then its own iface decides, or all are punted. That
 * a backup member's are is no cause: Linux drops them, and forwards none.
 */
static void derive_member(const struct link_part *part, const struct interface_table *table,
                          struct interface_view *view, const char *tc)
{
	const struct interface_view *found = interface_bond(table, view);
	const char *own = cause_text(&view->hooks.stacked) ?: tc;
	struct cause bond_tc;
	struct interface_view bond = derive_egress(part, table, found, &bond_tc);

	for (int family = 0; family < IP_FAMILIES; family++) {
		cause_inherit(&view->slow_causes[family], own);
		cause_inherit(&view->unserved[family], own);
	}
	if (own != NULL || !bond_takes_from(&bond.link, &view->link)) {
		view->iface.unjudged = view->iface.unserved = 1 << IPV4 | 1 << IPV6;
		return;
	}
	derive_ingress(part, table, &bond, cause_text(&bond_tc));
	view->iface.bond = bond.iface.port;
	view->iface.fast_families = bond.iface.fast_families;
	view->iface.plainly_routed = bond.iface.plainly_routed;
	view->iface.unjudged = bond.iface.unjudged;
	view->iface.unserved = bond.iface.unserved;
}

struct interface_view view_derive(const struct link_part *part, const struct interface_table *table,
                                  const struct interface_view *found)
{
	struct cause tc;
	struct interface_view view = derive_egress(part, table, found, &tc);

	if (interface_bond(table, found) != NULL)
		derive_member(part, table, &view, cause_text(&tc));
	else if (found->kind != INTERFACE_VRF)
		derive_ingress(part, table, &view, cause_text(&tc));
	else if (cause_text(&view.slow_egress) == NULL) /* a service's replies pass its qdisc */
		view.iface.plainly_routed = 1 << IPV4 | 1 << IPV6;
	return view;
}

static void log_cause(const char *interface, const char *traffic, const struct cause *old,
                      const struct cause *cause)
{
	if (cause_equal(old, cause))
		return;
	if (cause_text(cause) != NULL)
		log_info("%s: %s is left to Linux, because %s", interface, traffic, cause->text);
	else
		log_info("%s: %s is back on the fast path", interface, traffic);
}

static void log_senders(const struct interface_table *table, const struct interface_view *old,
                        const struct interface_view *bond)
{
	for (unsigned port = 0; port < PORTS_MAX; port++) {
		const struct interface_view *twin = interface_find(table, table->twins[port]);

		if (twin != NULL && (old->iface.members ^ bond->iface.members) >> port & 1)
			log_info("%s: %s by %s", bond->link.name,
			         bond->iface.members >> port & 1 ? "sends" : "no longer sends",
			         twin->link.name);
	}
}

void view_log_changes(const struct interface_table *table, const struct interface_view *old,
                      const struct interface_view *view)
{
	const char *name = view->link.name;

	log_cause(name, "IPv4 transit", &old->slow_causes[IPV4], &view->slow_causes[IPV4]);
	log_cause(name, "IPv6 transit", &old->slow_causes[IPV6], &view->slow_causes[IPV6]);
	log_cause(name, "outgoing transit", &old->slow_egress, &view->slow_egress);
	if (view->kind == INTERFACE_BOND)
		log_senders(table, old, view);
}

void view_log_bypassed(struct link_part *part)
{
	const struct interface_table *table = &part->interfaces;

	for (int family = 0; family < IP_FAMILIES; family++) {
		struct cause cause = {0};

		cause_inherit(&cause,
		              namespace_cause_among(part->causes, family, part->settings.bypass));
		for (size_t i = 0; i < table->count; i++)
			cause_inherit(&cause, cause_text(&table->sorted[i].bypassed));
		if (cause_text(&cause) != NULL && !cause_equal(&cause, &part->bypassed[family]))
			log_warning("%s, and %s on the fast path bypasses that, as configured",
			            cause.text, ip_family_name(family));
		part->bypassed[family] = cause;
	}
}
