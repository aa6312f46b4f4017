/* Keeps a masqueraded flow to the uplink whose address it has. */
#include "fwd/forward/flow_pass.h"

static uint32_t ifindex_of(const struct filter_pass *pass, const struct adjacency *adjacency)
{
	const struct iface *iface = adjacency_iface(&pass->inspection.fib->ifaces, adjacency);

	return iface != NULL ? iface->ifindex : 0;
}

/* Of equal paths, one that leaves by the interface, and if possible one that can send. Or NULL. */
static const struct adjacency *member_by(const struct filter_pass *pass, size_t i, uint32_t ifindex)
{
	const struct adjacency *found = NULL;
	const struct nexthop_group *group;

	if (pass->direct & bit_of(i) || pass->routes[i]->kind != ADJACENCY_GROUP)
		return NULL;
	group = group_of(pass->routes[i]);
	for (unsigned at = 0; at < group->count && (found == NULL || found->max_frame == 0); at++) {
		if (ifindex_of(pass, &group->members[at].adjacency) == ifindex)
			found = &group->members[at].adjacency;
	}
	return found;
}

void flow_pass_check_uplink(struct filter_pass *pass, size_t i)
{
	struct inspection *inspection = &pass->inspection;
	struct flow_entry *entry = flow_columns_entry(&pass->flows, i);
	struct flow *flow = pass->flows.flows[i];
	const uint32_t known = entry->uplink,
		       ifindex = ifindex_of(pass, inspection->adjacencies[i]);
	const uint32_t uplink = known == UPLINK_FIRST && ifindex != 0 ? ifindex : known;
	const struct adjacency *member = ifindex != uplink ? member_by(pass, i, uplink) : NULL;

	if (member != NULL && inspection->lengths[i] + FRAME_IP > member->max_frame) {
		flow_pass_punt(pass, i, PUNT_FLOW);
	} else if (member != NULL) {
		inspection->adjacencies[i] = member;
		pass->ways_out[i] = adjacency_iface_id(member);
		pass->transit |= bit_of(i);
	} else if (ifindex != uplink) {
		pass->flows.masks.rerouted |= bit_of(i);
	}
	if (inspection->is_trial || member != NULL)
		return;
	if (uplink != known)
		entry->uplink = uplink;
	if (inspection->family == IPV4)
		atomic_store_explicit(&flow->ipv4.uplink,
		                      ifindex == uplink ? uplink : UPLINK_UNKNOWN,
		                      memory_order_relaxed);
	if (ifindex != uplink && !(flow->gate & GATE_TRIED))
		entry->tried = ifindex ?: UPLINK_UNKNOWN;
}

/* With a bad checksum, Linux would call it invalid and keep the entry whatever the way. */
void flow_pass_try_uplink(struct filter_pass *pass, size_t i)
{
	const struct inspection *inspection = &pass->inspection;
	const struct ip_packet ip =
		ip_parse(inspection->headers[i], inspection->lengths[i], inspection->family);
	const uint8_t *transport = ip.header + ip.transport.offset;
	const bool has_checksum = !inspection->is_trial &&
	                          (ip.transport.protocol != IPPROTO_UDP ||
	                           ((const struct rte_udp_hdr *)transport)->dgram_cksum != 0);

	flow_pass_punt(pass, i,
	               has_checksum && !ip_has_right_checksum(&ip, transport) ? PUNT_FLOW
	                                                                      : PUNT_FLOW_REROUTED);
}
