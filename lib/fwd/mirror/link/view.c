/* Decides, from all that is known of an interface, which of its transit must go through Linux. */
#include "fwd/base/log.h"
#include "fwd/mirror/mirror_parts.h"

enum {
	POLLED_INTERFACES = 64, /* at each poll; more take turns */
};

static struct interface_hooks *hooks_of(void *table, int ifindex, const struct link **link)
{
	struct interface_view *view = interface_find(table, ifindex);

	if (view == NULL)
		return NULL;
	*link = &view->link;
	return &view->hooks;
}

/* These two return false if they have to be tried again. */
static bool refresh_tc(struct mirror *mirror, struct interface_table *table)
{
	int result;

	for (size_t i = 0; i < table->count; i++)
		memset(table->sorted[i].hooks.tc, 0, sizeof(table->sorted[i].hooks.tc));
	result = hooks_find_tc(&mirror->sockets[ASK_OF_LINKS], hooks_of, table);
	for (size_t i = 0; result != 0 && i < table->count; i++) {
		for (int direction = 0; direction < DIRECTIONS; direction++)
			cause_set(&table->sorted[i].hooks.tc[direction],
			          "the qdiscs and filters could not be read: %s",
			          strerror(-result));
	}
	return result == 0;
}

static bool refresh_stacked(struct mirror *mirror, struct interface_table *table)
{
	int result;

	for (size_t i = 0; i < table->count; i++)
		table->sorted[i].hooks.stacked = (struct cause){0};
	result = hooks_find_stacked(&mirror->sockets[ASK_OF_LINKS], mirror->netns, hooks_of, table);
	for (size_t i = 0; result != 0 && i < table->count; i++)
		cause_set(&table->sorted[i].hooks.stacked,
		          "the interfaces on top of it could not be read: %s", strerror(-result));
	return result == 0;
}

void mirror_hooks_refresh(struct mirror *mirror, struct interface_table *table)
{
	for (size_t i = 0; i < table->count; i++)
		hooks_read_tcx(mirror->netns, &table->sorted[i].link, table->sorted[i].hooks.tcx);
	if (mirror->tc_changed)
		mirror->tc_changed = !refresh_tc(mirror, table);
	if (mirror->stacking_changed)
		mirror->stacking_changed = !refresh_stacked(mirror, table);
}

static bool bpf_hooks_differ(struct mirror *mirror, const struct interface_view *view)
{
	struct cause tcx[DIRECTIONS];
	struct link link;

	hooks_read_tcx(mirror->netns, &view->link, tcx);
	return memcmp(tcx, view->hooks.tcx, sizeof(tcx)) != 0 ||
	       link_query(&mirror->sockets[ASK_OF_LINKS], view->link.ifindex, &link) != 0 ||
	       link.xdp_program != view->link.xdp_program;
}

void mirror_poll(struct mirror *mirror)
{
	const struct interface_table *table = &mirror->selection.interfaces;

	mirror->settings_changed |= namespace_causes_poll(&mirror->causes);
	for (size_t i = 0; i < RTE_MIN(table->count, (size_t)POLLED_INTERFACES); i++)
		mirror->links_changed |=
			bpf_hooks_differ(mirror, &table->sorted[mirror->polled++ % table->count]);
}

/* A VLAN's frames also pass the qdiscs, filters and programs of the twin below it. */
static struct cause tc_cause(const struct mirror *mirror, const struct interface_table *table,
                             const struct interface_view *view, enum direction direction)
{
	struct cause cause = {0};

	for (; view != NULL; view = interface_find(table, view->link.parent)) {
		bool has_own_program =
			view->link.vlan == 0 && mirror->settings.is_xdp[view->iface.port];

		if (direction == INGRESS && view->link.xdp_program != 0 && !has_own_program)
			cause_set(&cause, "%s has an XDP program", view->link.name);
		cause_inherit(&cause, cause_text(&view->hooks.tcx[direction]));
		cause_inherit(&cause, cause_text(&view->hooks.tc[direction]));
	}
	return cause;
}

static const char *settings_cause(const struct mirror *mirror, const struct link *link,
                                  enum ip_family family)
{
	if (link->enslaved)
		return "it is enslaved to a bridge, bond or VRF";
	if (!link->families[family].forwarding)
		return "forwarding is off";
	if (link->families[family].proxy_ndp)
		return "proxy_ndp is on";
	return mirror->routes.untrusted[family] ? "memory for routes has run out" : NULL;
}

/* Linux's loose check is strict on an interface without an address. */
static enum rp_filter rp_filter_of(const struct link *link)
{
	if (link->families[IPV4].rp_filter == 0)
		return RP_FILTER_OFF;
	return link->families[IPV4].rp_filter == 1 || !link->numbered ? RP_FILTER_STRICT
	                                                              : RP_FILTER_LOOSE;
}

struct interface_view mirror_view_of(const struct mirror *mirror,
                                     const struct interface_table *table,
                                     const struct interface_view *found)
{
	const struct link *link = &found->link;
	unsigned bypass = mirror->settings.bypass;
	/* These may also give the router's own packets another way out. */
	unsigned rerouting = (1 << BYPASS_RULES | 1 << BYPASS_IPSEC) & ~bypass;
	struct cause in = tc_cause(mirror, table, found, INGRESS),
		     out = tc_cause(mirror, table, found, EGRESS);
	struct interface_view view = {
		.link = *link,
		.hooks = found->hooks,
		.iface = {.port = found->iface.port,
	                  .vlan = link->vlan,
	                  .mtu = link->mtu,
	                  .rp_filter = rp_filter_of(link),
	                  .up = link->up,
	                  .promiscuous = link->promiscuous},
	};

	memcpy(view.iface.mac, link->mac, MAC_BYTES);
	if (bypass & 1 << BYPASS_TC) {
		view.bypassed = cause_text(&in) != NULL ? in : out;
		in = out = (struct cause){0};
	}
	view.slow_egress = out;
	for (int family = 0; family < IP_FAMILIES; family++) {
		struct cause *cause = &view.slow_causes[family];
		bool is_plain = !link->enslaved && !mirror->routes.untrusted[family] &&
		                namespace_cause_among(&mirror->causes, family, rerouting) == NULL;

		cause_inherit(cause, settings_cause(mirror, link, family));
		cause_inherit(cause, cause_text(&found->hooks.stacked));
		cause_inherit(cause, cause_text(&in));
		cause_inherit(cause, namespace_cause(&mirror->causes, family, bypass));
		view.iface.fast_families |= (cause_text(cause) == NULL) << family;
		view.iface.plainly_routed |= is_plain << family;
	}
	return view;
}

static void announce(const char *interface, const char *traffic, const struct cause *old,
                     const struct cause *cause)
{
	if (cause_equal(old, cause))
		return;
	if (cause_text(cause) != NULL)
		log_info("%s: %s is left to Linux, because %s", interface, traffic, cause->text);
	else
		log_info("%s: %s is back on the fast path", interface, traffic);
}

void mirror_announce_causes(const struct interface_view *old, const struct interface_view *view)
{
	const char *name = view->link.name;

	announce(name, "IPv4 transit", &old->slow_causes[IPV4], &view->slow_causes[IPV4]);
	announce(name, "IPv6 transit", &old->slow_causes[IPV6], &view->slow_causes[IPV6]);
	announce(name, "outgoing transit", &old->slow_egress, &view->slow_egress);
}

void mirror_announce_bypassed(struct mirror *mirror)
{
	const struct interface_table *table = &mirror->selection.interfaces;

	for (int family = 0; family < IP_FAMILIES; family++) {
		struct cause cause = {0};

		cause_inherit(&cause, namespace_cause_among(&mirror->causes, family,
		                                            mirror->settings.bypass));
		for (size_t i = 0; i < table->count; i++)
			cause_inherit(&cause, cause_text(&table->sorted[i].bypassed));
		if (cause_text(&cause) != NULL && !cause_equal(&cause, &mirror->bypassed[family]))
			log_warning("%s, and %s on the fast path bypasses that, as configured",
			            cause.text, ip_family_name(family));
		mirror->bypassed[family] = cause;
	}
}
