#include "sflow/flow_sample.h"

#include "fwd/packet/headers.h"

_Static_assert((int)SAMPLE_HEADER_BYTES <= DATAGRAM_FRAME_MAX, "a sampled frame is sent whole");

bool sample_parse(const struct sample *sample, struct ip_packet *packet)
{
	for (unsigned start = FRAME_IP; start <= sample->header_length; start += TAG_BYTES) {
		const uint16_t type = read_be16(sample->header + start - sizeof(type));
		const enum ip_family family = type == RTE_ETHER_TYPE_IPV4 ? IPV4 : IPV6;
		const unsigned size = sample->header_length - start;

		if (type == RTE_ETHER_TYPE_VLAN || type == RTE_ETHER_TYPE_QINQ)
			continue;
		if (type != ether_type_of(family) || size < ip_fixed_header_size(family))
			return false;
		*packet = ip_parse(sample->header + start, size, family);
		return true;
	}
	return false;
}

static struct sflow_output discarded(enum sflow_discard why)
{
	return (struct sflow_output){OUTPUT_DISCARDED, why};
}

/* The output of a packet that fwd did not forward. Where Linux may, it is unknown. */
static struct sflow_output output_for(enum reason reason)
{
	for (int class = 0; class < PUNT_CLASSES; class ++) {
		if (reason == punt_classes[class].excess)
			return discarded(DISCARD_RATE_LIMIT);
	}
	switch (reason) {
	case PUNT_NEIGHBOR_DISCOVERY:
	case PUNT_ROUTING_PROTOCOL:
	case PUNT_CONNECTION:
	case PUNT_TUNNEL:
	case PUNT_LOCAL:
	case PUNT_BROADCAST:
		return (struct sflow_output){.kind = OUTPUT_ROUTER};
	case PUNT_NO_ROUTE:
	case PUNT_REJECT_ROUTE:
		return discarded(DISCARD_NO_ROUTE);
	case PUNT_TTL_EXPIRED:
		return discarded(DISCARD_TTL);
	case PUNT_TOO_BIG:
	case DROP_GIANT:
		return discarded(DISCARD_TOO_BIG);
	case DROP_FIREWALL:
	case DROP_RP_FILTER:
		return discarded(DISCARD_ACL);
	case DROP_TX_FULL:
	case DROP_NO_MBUF:
		return discarded(DISCARD_NO_BUFFER);
	case DROP_BLACKHOLE:
		return discarded(DISCARD_BLACKHOLE);
	default:
		return reason_is_drop(reason) ? discarded(DISCARD_UNKNOWN)
		                              : (struct sflow_output){.kind = OUTPUT_INTERFACE};
	}
}

bool sample_is_discarded(const struct sample *sample)
{
	return !verdict_is_port(sample->verdict) &&
	       output_for(reason_of_verdict(sample->verdict)).kind == OUTPUT_DISCARDED;
}

/* The topmost of the ifaces on a twin or bond that has this VLAN, which may be 0, and this MAC. */
static const struct iface *iface_on(const struct iface_table *ifaces, const struct iface *twin,
                                    unsigned vlan, const uint8_t *mac)
{
	const struct iface *port = iface_above_twin(ifaces, twin) ?: twin;
	const struct iface *lower = iface_of_vlan(ifaces, port->port, vlan) ?: port;

	return iface_of_mac(ifaces, lower, mac) ?: lower;
}

static uint32_t table_of(const struct iface *iface)
{
	return iface->vrf_table ?: TABLE_ID_MAIN;
}

static void describe_departure(const struct sample *sample, struct sample_tables *tables,
                               const struct iface *in, struct sflow_flow *flow)
{
	const struct iface *port = iface_of_port(tables->ifaces, sample->verdict), *out;
	struct traced_hop hop;
	struct ip_packet packet;

	if (port == NULL)
		return;
	flow->out_vlan = frame_is_tagged(sample->ethernet) ? frame_vlan(sample->ethernet) : 0;
	out = iface_on(tables->ifaces, port, flow->out_vlan, sample->ethernet + MAC_BYTES);
	hop = mirror_trace_hop(
		tables->mirror, &tables->gateways,
		&(struct departure){(int)out->ifindex, table_of(out), sample->ethernet,
	                            ip_address_of(sample->family, sample->destination)});
	flow->output.value = out->ifindex;
	flow->has_next_hop = hop.is_found;
	flow->next_hop = hop.address;
	flow->destination_mask = hop.prefix_length;
	if (hop.has_route && sample_parse(sample, &packet)) {
		const struct ip_address source = ip_address_of(packet.family, packet.source);

		flow->source_mask = mirror_prefix_length(tables->mirror, table_of(in), &source);
	}
}

bool sample_describe(const struct sample *sample, struct sample_tables *tables,
                     struct sflow_flow *flow)
{
	const struct iface *twin = iface_of_port(tables->ifaces, sample->port), *in = twin;

	if (twin == NULL)
		return false;
	*flow = (struct sflow_flow){
		.source = twin->ifindex,
		.rate = sample->rate,
		.header = sample->header,
		.header_length = sample->header_length,
		.frame_length = sample->length,
	};
	if (sample->header_length >= FRAME_IP + TAG_BYTES && frame_is_tagged(sample->header)) {
		flow->in_vlan = frame_vlan(sample->header);
		flow->in_priority = sample->header[TAG_CONTROL] >> 5;
	}
	if (sample->header_length >= FRAME_IP)
		in = iface_on(tables->ifaces, twin, flow->in_vlan, sample->header);
	flow->input = in->ifindex;
	if (verdict_is_port(sample->verdict))
		describe_departure(sample, tables, in, flow);
	else
		flow->output = output_for(reason_of_verdict(sample->verdict));
	return true;
}
