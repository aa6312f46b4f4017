/*
 * The stages that run the netdev hooks. Each interface of a stack has its own: a frame passes those
 * of the bond's member, the logical port, the VLAN and the macvlan on its way in, and the reverse
 * on its way out. Below a VLAN it shows its tag.
 */
#pragma once

#include "fwd/forward/bond.h"
#include "fwd/forward/filter_pass.h"
#include "fwd/policy/base_chains.h"

enum device_level {
	LEVEL_PORT,
	LEVEL_VLAN,
	LEVEL_MACVLAN,
};

/* Runs the place's chains for the interfaces in `pass->devices`. */
static inline void run_on_devices(struct filter_pass *pass, enum place place, uint64_t packets,
                                  uint64_t tagged)
{
	struct inspection *inspection = &pass->inspection;

	inspection->ifaces[place == PLACE_INGRESS ? SUBJECT_IN : SUBJECT_OUT] = &pass->devices;
	inspection->traits[TRAIT_SHOWS_TAG] = tagged;
	inspection_run(inspection, place, packets);
	inspection->traits[TRAIT_SHOWS_TAG] = 0;
}

/* Runs the hook of one level of the stacks whose top interfaces are `tops`. */
static void run_on_level(struct filter_pass *pass, enum place place,
                         const struct iface_groups *tops, enum device_level level, uint64_t scope)
{
	struct inspection *inspection = &pass->inspection;
	uint64_t meeting = 0, tagged = 0;

	pass->devices.count = 0;
	for (size_t group = 0; group < tops->count; group++) {
		const struct iface *top = tops->ifaces[group], *device = top;
		const uint64_t packets = tops->packets[group] & scope;

		if ((level == LEVEL_VLAN && top->vlan == 0) ||
		    (level == LEVEL_MACVLAN && top->macvlan == 0))
			continue;
		if (level != LEVEL_MACVLAN)
			device = iface_at(&inspection->fib->ifaces,
			                  iface_id(top->port, level == LEVEL_VLAN ? top->vlan : 0));
		if (device == NULL) {
			inspection_punt(inspection, packets, NO_SLOT);
			continue;
		}
		iface_groups_add(&pass->devices, device, packets);
		meeting |= packets;
		tagged |= level == LEVEL_PORT && top->vlan != 0 ? packets : 0;
	}
	run_on_devices(pass, place, meeting, tagged);
}

static inline void stage_ingress_hook(struct filter_pass *pass)
{
	struct inspection *inspection = &pass->inspection;

	if (!inspection_has_chains(inspection, PLACE_INGRESS))
		return;
	FOR_EACH_BIT(i, inspection->live) {
		const struct rte_mbuf *packet = pass->slice.packets[i];

		inspection->padded_lengths[i] = rte_pktmbuf_mtod(packet, uint8_t *) +
		                                packet->data_len - inspection->headers[i];
	}
	if (pass->forwarder->member != NULL) {
		pass->devices.count = 0;
		iface_groups_add(&pass->devices, pass->forwarder->member, slice_mask(pass->slice));
		run_on_devices(pass, PLACE_INGRESS, UINT64_MAX, inspection->tagged);
	}
	for (int level = LEVEL_PORT; level <= LEVEL_MACVLAN; level++)
		run_on_level(pass, PLACE_INGRESS, &pass->ins, level, UINT64_MAX);
	inspection->ifaces[SUBJECT_IN] = &pass->ins;
}

/* The twin by which a packet leaves a bond, or NULL. */
static inline const struct iface *choose_member(const struct inspection *inspection, size_t i)
{
	const struct iface_table *ifaces = &inspection->fib->ifaces;
	const struct adjacency *adjacency = inspection->adjacencies[i];
	const struct iface *bond = iface_of_port(ifaces, adjacency->port);
	const struct bond_frame frame = {adjacency->destination, inspection->headers[i] - FRAME_IP,
	                                 inspection->lengths[i] + FRAME_IP, adjacency->vlan,
	                                 inspection->family};
	const uint8_t port = bond != NULL ? bond_choose(ifaces->buckets[bond->port - PORTS_MAX],
	                                                bond->policy, frame)
	                                  : NO_MEMBER;

	return port != NO_MEMBER ? iface_of_port(ifaces, port) : NULL;
}

/* A member's hook needs to know the member, which is otherwise chosen only on transmission. */
static void run_on_members(struct filter_pass *pass)
{
	struct inspection *inspection = &pass->inspection;
	uint64_t tagged = 0;

	pass->devices.count = 0;
	for (size_t group = 0; group < pass->outs.count; group++) {
		const struct iface *out = pass->outs.ifaces[group];
		const uint64_t packets =
			pass->outs.packets[group] & pass->transit & inspection->live;

		FOR_EACH_BIT(i, out->port >= PORTS_MAX ? packets : 0) {
			const struct iface *member = choose_member(inspection, i);

			if (member == NULL) {
				inspection_punt(inspection, bit_of(i), NO_SLOT);
				continue;
			}
			pass->members[i] = member->port;
			pass->bonded |= bit_of(i);
			iface_groups_add(&pass->devices, member, bit_of(i));
		}
		tagged |= out->vlan != 0 ? packets : 0;
	}
	run_on_devices(pass, PLACE_EGRESS, pass->bonded, tagged);
}

/* The hook no longer knows where a packet came in. */
static inline void stage_egress_hook(struct filter_pass *pass)
{
	struct inspection *inspection = &pass->inspection;

	if (!inspection_has_chains(inspection, PLACE_EGRESS))
		return;
	/* What older kernels would read of a later fragment is not the same here as elsewhere. */
	if (inspection->program->may_read_later_fragments && inspection->family == IPV6)
		inspection_punt(inspection,
		                pass->transit & ~inspection->traits[TRAIT_HAS_TRANSPORT], NO_SLOT);
	inspection->ifaces[SUBJECT_IN] = iface_groups_none();
	inspection->traits[TRAIT_LINK_KNOWN] = UINT64_MAX;
	for (int level = LEVEL_MACVLAN; level >= LEVEL_PORT; level--)
		run_on_level(pass, PLACE_EGRESS, &pass->outs, level, pass->transit);
	run_on_members(pass);
}

/* Once the packets that leave have their verdicts. */
static inline void give_members(struct filter_pass *pass)
{
	FOR_EACH_BIT(i, pass->bonded & pass->inspection.live)
		pass->slice.verdicts[i] = pass->members[i];
}
