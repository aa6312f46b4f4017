/* Decides, from all that is known of an interface, which of its transit must go through Linux. */
#include "fwd/base/log.h"
#include "fwd/mirror/link/link_part.h"

/* A VLAN's frames also pass the qdiscs, filters and programs of the twin below it. */
static struct cause tc_cause(const struct link_part *part, const struct interface_table *table,
                             const struct interface_view *view, enum direction direction)
{
	struct cause cause = {0};

	for (; view != NULL; view = interface_find(table, view->link.parent)) {
		bool has_own_program =
			view->link.vlan == 0 && part->settings.is_xdp[view->iface.port];

		if (direction == INGRESS && view->link.xdp_program != 0 && !has_own_program)
			cause_set(&cause, "%s has an XDP program", view->link.name);
		cause_inherit(&cause, cause_text(&view->hooks.tcx[direction]));
		cause_inherit(&cause, cause_text(&view->hooks.tc[direction]));
	}
	return cause;
}

static const char *settings_cause(const struct link_part *part, const struct link *link,
                                  enum ip_family family)
{
	if (link->enslaved)
		return "it is enslaved to a bridge, bond or VRF";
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

struct interface_view view_derive(const struct link_part *part, const struct interface_table *table,
                                  const struct interface_view *found)
{
	const struct link *link = &found->link;
	unsigned bypass = part->settings.bypass;
	/* These may also give the router's own packets another way out. */
	unsigned rerouting = (1 << BYPASS_RULES | 1 << BYPASS_IPSEC) & ~bypass;
	/* Linux may hand its frames to another interface before any hook of IP's. */
	bool is_diverted = link->enslaved || cause_text(&found->hooks.stacked) != NULL;
	struct cause in = tc_cause(part, table, found, INGRESS),
		     out = tc_cause(part, table, found, EGRESS);
	struct interface_view view = {
		.link = *link,
		.hooks = found->hooks,
		.iface = {.port = found->iface.port,
	                  .vlan = link->vlan,
	                  .mtu = link->mtu,
	                  .rp_filter = rp_filter_of(link),
	                  .up = link->up,
	                  .promiscuous = link->promiscuous,
	                  .ifindex = link->ifindex,
	                  .group = link->group},
	};

	memcpy(view.iface.mac, link->mac, MAC_BYTES);
	memcpy(view.iface.name, link->name, IFACE_NAME_BYTES);
	if (bypass & 1 << BYPASS_TC) {
		view.bypassed = cause_text(&in) != NULL ? in : out;
		in = out = (struct cause){0};
	}
	view.slow_egress = out;
	for (int family = 0; family < IP_FAMILIES; family++) {
		struct cause *cause = &view.slow_causes[family], *unserved = &view.unserved[family];
		bool is_plain = !link->enslaved && !part->is_out_of_memory[family] &&
		                namespace_cause_among(part->causes, family, rerouting) == NULL;

		cause_inherit(cause, settings_cause(part, link, family));
		cause_inherit(cause, cause_text(&found->hooks.stacked));
		cause_inherit(cause, cause_text(&in));
		cause_inherit(cause, namespace_cause(part->causes, family, bypass));
		view.iface.fast_families |= (cause_text(cause) == NULL) << family;
		view.iface.plainly_routed |= is_plain << family;
		cause_inherit(unserved, cause_text(&in));
		cause_inherit(unserved, namespace_input_cause(part->causes, family, bypass));
		view.iface.unserved |= (cause_text(unserved) != NULL) << family;
		view.iface.unjudged |= (is_diverted || cause_text(unserved) != NULL) << family;
	}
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

void view_log_causes(const struct interface_view *old, const struct interface_view *view)
{
	const char *name = view->link.name;

	log_cause(name, "IPv4 transit", &old->slow_causes[IPV4], &view->slow_causes[IPV4]);
	log_cause(name, "IPv6 transit", &old->slow_causes[IPV6], &view->slow_causes[IPV6]);
	log_cause(name, "outgoing transit", &old->slow_egress, &view->slow_egress);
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
