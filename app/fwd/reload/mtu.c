#include "reload/mtu.h"

#include "control/socket.h"
#include "fwd/base/clock.h"
#include "reload/needs_restart.h"

#define RESTART_TIME_MAX (30 * NANOSECONDS_PER_SECOND)

static int set_mtu(struct router *router, unsigned index, unsigned mtu)
{
	return link_change(&router->netlink, router->twins[index].ifindex,
	                   (struct link_change){.mtu = mtu});
}

/* The twin as Linux has it now, which the mirror may not know yet. */
static struct link query_twin(struct router *router, unsigned index)
{
	struct link link = {0};

	if (router->views[index].link.exists)
		link_query(&router->netlink, router->twins[index].ifindex, &link);
	return link;
}

/* Linux takes no IPv6 address on a twin whose MTU is too small, so such a rise cannot wait. */
static bool turns_ipv6_on(const struct mtu_change *change)
{
	return change->old < IPV6_MTU_MIN && change->wanted >= IPV6_MTU_MIN;
}

/* As at a start, a key that is taken out gives a DPDK port the default again. */
static int prepare_port(struct mtu_change *change, struct router *router, unsigned index,
                        const struct port_config *port, struct error *error)
{
	const struct port_config *started = &router->config->ports[index];
	const unsigned most = router->ports[index].negotiated.max_mtu;
	const struct link twin = query_twin(router, index);

	if (!twin.exists || twin.mtu == port->mtu ||
	    !(port->has_mtu || (change->had_key && !port->is_xdp)) ||
	    (twin.master_kind == LINK_BOND && port->mtu == started->mtu))
		return 0;
	if (port->mtu > most && strcmp(port->device, started->device) == 0)
		return error_set(error, ERANGE,
		                 "port %s: its driver, %s, cannot carry an MTU of %u\n"
		                 "  set mtu to %u or less",
		                 port->name, router->ports[index].driver, port->mtu, most);
	change->needs_restart = port->mtu > most;
	change->old = twin.mtu;
	change->wanted = change->needs_restart ? 0 : port->mtu;
	if (turns_ipv6_on(change) && twin.master_kind != LINK_BOND)
		set_mtu(router, index, IPV6_MTU_MIN);
	return 0;
}

int mtus_prepare(struct mtu_changes *changes, struct router *router, const struct config *fresh,
                 struct error *error)
{
	struct record_interface *recorded = router->record.owner.interfaces;

	for (unsigned i = 0; i < router->config->port_count; i++)
		changes->ports[i] = (struct mtu_change){.had_key = recorded[i].has_mtu};
	for (unsigned i = 0; i < router->config->port_count; i++) {
		const struct port_config *port = port_with_same_twin(router->config, i, fresh);

		if (port == NULL)
			continue;
		recorded[i].has_mtu = port->has_mtu;
		if (prepare_port(&changes->ports[i], router, i, port, error) != 0) {
			error_prefix(error, "%s:%u: ", fresh->path, port->section_line);
			return -ERANGE;
		}
	}
	return 0;
}

void mtus_cancel(struct mtu_changes *changes, struct router *router)
{
	for (unsigned i = 0; i < router->config->port_count; i++) {
		router->record.owner.interfaces[i].has_mtu = changes->ports[i].had_key;
		if (turns_ipv6_on(&changes->ports[i]))
			set_mtu(router, i, changes->ports[i].old);
	}
}

static void fail(struct mtu_change *change, const struct port *port, const char *cause,
                 const char *cure, json_t *failed)
{
	struct error error;

	error_format(&error, "[port %s] mtu = %u: %s\n  %s", port->name, change->wanted, cause,
	             cure);
	json_array_append_new(failed, control_text(error.text));
	change->wanted = 0;
}

void mtus_commit(struct mtu_changes *changes, struct router *router, struct reload_lists lists)
{
	changes->deadline = clock_now() + RESTART_TIME_MAX;
	for (unsigned i = 0; i < router->config->port_count; i++) {
		struct mtu_change *change = &changes->ports[i];
		const struct port *port = &router->ports[i];

		if (change->needs_restart)
			json_array_append_new(lists.needs_restart,
			                      json_sprintf("[port %s] mtu", port->name));
		if (change->wanted == 0)
			continue;
		if (query_twin(router, i).master_kind == LINK_BOND)
			fail(change, port, "its bond gives it its MTU", "set the bond's",
			     lists.failed);
		else if (set_mtu(router, i, change->wanted) != 0)
			fail(change, port, router->netlink.refusal,
			     "Linux refused it; a driver takes less while it has an XDP program",
			     lists.failed);
	}
}

/* The port of a twin that is down need not run, and gets its MTU when it starts. */
static bool has_followed(const struct router *router, unsigned index, unsigned mtu)
{
	const struct link *twin = &router->views[index].link;
	const struct port *port = &router->ports[index];

	return twin->mtu == mtu && (port->running ? port->mtu >= mtu : !twin->up);
}

bool mtus_have_settled(struct mtu_changes *changes, struct router *router,
                       struct reload_lists lists)
{
	bool all = true;

	for (unsigned i = 0; i < router->config->port_count; i++) {
		struct mtu_change *change = &changes->ports[i];
		const struct port *port = &router->ports[i];

		if (change->wanted == 0)
			continue;
		if (has_followed(router, i, change->wanted)) {
			json_array_append_new(
				lists.applied,
				json_sprintf("[port %s] mtu = %u", port->name, change->wanted));
			change->wanted = 0;
		} else if (query_twin(router, i).mtu != change->wanted ||
		           clock_now() > changes->deadline) {
			fail(change, port, "the port did not start with it", "fwd's log says why",
			     lists.failed);
		} else {
			all = false;
		}
	}
	return all;
}
