#include "fwd/linux/forwarding.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "fwd/base/log.h"
#include "fwd/linux/link.h"
#include "fwd/linux/sysctl.h"

#define IPV6_FORWARDING "ipv6/conf/%s/forwarding"
#define IPV6_FORCE_FORWARDING "ipv6/conf/%s/force_forwarding"
#define MULTIPATH_USE_NEIGH "ipv4/fib_multipath_use_neigh"

/* What read_setting() gives for a sysctl that the kernel lacks. */
#define LACKING UINT_MAX

enum {
	ACCEPT_RA_AS_ROUTER = 2
};

struct setup {
	const struct netns *netns;
	struct netlink *netlink;
	const struct forwarding_request *request;
	struct forwarding_undo *undo;
	struct error *error;
};

/* `format` has a %s for the interface, if the sysctl is an interface's. */
static struct saved_sysctl read_setting(const struct setup *setup, const char *format,
                                        const char *interface)
{
	struct saved_sysctl setting;

	snprintf(setting.name, sizeof(setting.name), format, interface);
	setting.value = sysctl_read(setup->netns, setting.name, LACKING);
	return setting;
}

static int save(const struct setup *setup, struct saved_sysctl setting)
{
	return setting.value == LACKING || array_push(&setup->undo->sysctls, setting)
	               ? 0
	               : error_set(setup->error, ENOMEM, "out of memory");
}

static int change(const struct setup *setup, struct saved_sysctl setting, unsigned value)
{
	int result = save(setup, setting);

	if (result != 0)
		return result;
	result = sysctl_write(setup->netns, setting.name, value);
	if (result != 0)
		return error_set(
			setup->error, -result,
			"cannot set net/%s: %s\n  run fwd as root, with /proc/sys writable",
			setting.name, strerror(-result));
	return 0;
}

static int turn_on(const struct setup *setup, const char *format, const char *interface)
{
	struct saved_sysctl setting = read_setting(setup, format, interface);
	int result;

	if (setting.value != 0)
		return 0;
	result = change(setup, setting, 1);
	if (result == 0)
		log_info("set net/%s = 1", setting.name);
	return result;
}

static bool loopback_is_down(const struct setup *setup)
{
	struct link loopback;

	return link_query(setup->netlink, LOOPBACK_IFINDEX, &loopback) == 0 && !loopback.up;
}

static int prepare_own_namespace(const struct setup *setup)
{
	const struct forwarding_request *request = setup->request;
	int result = 0;

	/* Save the twins' own IPv6 switches first, since writing conf/all overwrites them. */
	for (unsigned i = 0; result == 0 && i < request->new_twin_count; i++)
		result = save(setup, read_setting(setup, IPV6_FORWARDING, request->new_twins[i]))
		                 ?: save(setup, read_setting(setup, IPV6_FORCE_FORWARDING,
		                                             request->new_twins[i]));
	/* Without the loopback, the router cannot reach its own addresses. */
	if (setup->netns->is_other && loopback_is_down(setup))
		setup->undo->raised_loopback =
			link_change(setup->netlink, LOOPBACK_IFINDEX,
		                    (struct link_change){.bring_up = true}) == 0;
	/* The IPv4 default makes a later VLAN forward IPv4, as it does IPv6. */
	return result ?: turn_on(setup, IPV6_FORWARDING, "all")
	              ?: turn_on(setup, "ipv4/conf/%s/forwarding", "default")
	              ?: turn_on(setup, MULTIPATH_USE_NEIGH, NULL);
}

static void advise_on_shared_namespace(const struct setup *setup, const char *other)
{
	const struct netns_prefix prefix = netns_command_prefix(setup->netns);

	log_info("the namespace also has %s, so only the twins' own sysctls are set", other);
	if (read_setting(setup, MULTIPATH_USE_NEIGH, NULL).value == 0)
		log_info("Linux's own multipath routing will not avoid a dead gateway\n"
		         "  to change that, run: %ssysctl -w net.ipv4.fib_multipath_use_neigh=1",
		         prefix.text);
	if (setup->netns->is_other && loopback_is_down(setup))
		log_warning("lo is down, so the router cannot reach its own addresses\n"
		            "  run: %sip link set lo up",
		            prefix.text);
}

/*
 * Sets accept_ra to 2 on the interfaces that have routes from router advertisements. Whenever IPv6
 * forwarding is turned on for any interface, Linux deletes those routes on all that have another
 * value (rt6_purge_dflt_routers). On a host's interface, 2 otherwise means the same as 1.
 */
static int protect_advertised_routes(const struct setup *setup)
{
	link_name_list list = {0};
	int result = shared_netns_list_autoconfigured(setup->netns, &list);

	if (result != 0)
		error_format(setup->error, "cannot list Linux's IPv6 routes: %s",
		             strerror(-result));
	for (size_t i = 0; result == 0 && i < list.count; i++) {
		struct saved_sysctl setting =
			read_setting(setup, "ipv6/conf/%s/accept_ra", list.items[i].text);

		if (setting.value < ACCEPT_RA_AS_ROUTER)
			result = change(setup, setting, ACCEPT_RA_AS_ROUTER);
	}
	free(list.items);
	return result;
}

/* Logs only afterwards: a log can block, and others' settings are not to stay changed for long. */
static int turn_on_ipv6(const struct setup *setup, const char *twin)
{
	struct saved_sysctl setting = read_setting(setup, IPV6_FORWARDING, twin);
	struct forwarding_undo protection = {0};
	struct setup protecting = *setup;
	int result;

	if (setting.value != 0)
		return 0;
	protecting.undo = &protection;
	result = protect_advertised_routes(&protecting) ?: change(setup, setting, 1);
	forwarding_end(setup->netns, setup->netlink, &protection, true);
	if (result == 0)
		log_info("set net/%s = 1", setting.name);
	return result;
}

static int prepare_twins(const struct setup *setup)
{
	static const char *const switches[] = {
		"ipv4/conf/%s/forwarding",
		"ipv4/conf/%s/ignore_routes_with_linkdown",
		"ipv6/conf/%s/ignore_routes_with_linkdown",
	};
	const bool needs_forcing = read_setting(setup, IPV6_FORWARDING, "all").value == 0;
	int result = 0;

	for (unsigned i = 0; result == 0 && i < setup->request->new_twin_count; i++) {
		const char *twin = setup->request->new_twins[i];

		for (size_t j = 0; result == 0 && j < MNL_ARRAY_SIZE(switches); j++)
			result = turn_on(setup, switches[j], twin);
		result = result ?: turn_on_ipv6(setup, twin);
		if (result == 0 && needs_forcing)
			result = turn_on(setup, IPV6_FORCE_FORWARDING, twin);
	}
	return result;
}

static void warn_if_ipv6_is_off(const struct setup *setup)
{
	if (read_setting(setup, IPV6_FORWARDING, "all").value == 0 &&
	    read_setting(setup, IPV6_FORCE_FORWARDING, "all").value == LACKING)
		log_warning("IPv6 is not forwarded: before Linux 6.17, that takes a switch for all "
		            "interfaces, which then ignore router advertisements\n"
		            "  give the twins their own `netns`, or run: "
		            "%ssysctl -w net.ipv6.conf.all.forwarding=1",
		            netns_command_prefix(setup->netns).text);
}

static int prepare(const struct setup *setup)
{
	const struct forwarding_request *request = setup->request;
	struct link_name other;
	int result = shared_netns_find_other(setup->netlink, &request->own, &other);

	if (result != 0)
		return error_set(setup->error, -result, "cannot list Linux's interfaces: %s",
		                 strerror(-result));
	if (other.text[0] == '\0')
		return (request->is_restart ? 0 : prepare_own_namespace(setup))
		               ?: prepare_twins(setup);
	if (!request->is_restart)
		advise_on_shared_namespace(setup, other.text);
	return prepare_twins(setup);
}

int forwarding_begin(const struct netns *netns, struct netlink *netlink,
                     const struct forwarding_request *request, struct forwarding_undo *undo,
                     struct error *error)
{
	const struct setup setup = {netns, netlink, request, undo, error};
	int result = request->new_twin_count > 0 ? prepare(&setup) : 0;

	if (result == 0)
		warn_if_ipv6_is_off(&setup);
	return result;
}

void forwarding_end(const struct netns *netns, struct netlink *netlink,
                    struct forwarding_undo *undo, bool restore)
{
	for (size_t i = undo->sysctls.count; restore && i-- > 0;) {
		const struct saved_sysctl *saved = &undo->sysctls.items[i];

		if (sysctl_read(netns, saved->name, saved->value) != saved->value)
			sysctl_write(netns, saved->name, saved->value);
	}
	if (restore && undo->raised_loopback)
		link_change(netlink, LOOPBACK_IFINDEX, (struct link_change){.bring_down = true});
	free(undo->sysctls.items);
	*undo = (struct forwarding_undo){0};
}
