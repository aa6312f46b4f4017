#include "sflow/datagram.h"

#include <string.h>

enum {
	VERSION = 5,
	WORD = 4,
	CRC_BYTES = 4,
	HEADER_MAX = 6 * WORD + IP_ADDRESS_BYTES,
	/* An expanded flow sample, and its frame, switch and router records. */
	SAMPLE_MAX =
		13 * WORD + 6 * WORD + DATAGRAM_FRAME_MAX + 6 * WORD + 5 * WORD + IP_ADDRESS_BYTES,

	COMPACT_IFINDEX_MAX = (1 << 24) - 1,
	INTERNAL_INTERFACE = (1 << 30) - 1,
	PROTOCOL_ETHERNET = 1,
	FULL_DUPLEX = 1,
};

enum sample_format {
	FLOW_SAMPLE = 1,
	COUNTER_SAMPLE,
	EXPANDED_FLOW_SAMPLE,
	EXPANDED_COUNTER_SAMPLE,
};

enum record_format {
	GENERIC_COUNTERS = 1,
	SAMPLED_HEADER = 1,
	EXTENDED_SWITCH = 1001,
	EXTENDED_ROUTER = 1002,
};

#define UNKNOWN_COUNT UINT32_MAX

static void put(uint8_t **at, uint32_t value)
{
	*(loose_uint32_t *)*at = __builtin_bswap32(value);
	*at += WORD;
}

static void put_64(uint8_t **at, uint64_t value)
{
	put(at, value >> 32);
	put(at, value);
}

static void put_bytes(uint8_t **at, const uint8_t *bytes, size_t size)
{
	const size_t padding = -size % WORD;

	memcpy(*at, bytes, size);
	memset(*at + size, 0, padding);
	*at += size + padding;
}

static void put_address(uint8_t **at, const struct ip_address *address)
{
	put(at, address->family == IPV4 ? 1 : 2);
	put_bytes(at, address->bytes, ip_bits(address->family) / 8);
}

/* Begins a sample or a record. Returns the place of its length, for end_part(). */
static uint8_t *begin_part(uint8_t **at, uint32_t format)
{
	put(at, format);
	put(at, 0);
	return *at - WORD;
}

static void end_part(uint8_t *length, const uint8_t *end)
{
	put(&length, end - length - WORD);
}

/* A format and a value: in two words, or compact, in one with the format from bit `shift` up. */
static void put_pair(uint8_t **at, const struct sflow_datagram *datagram, unsigned shift,
                     uint32_t format, uint32_t value)
{
	if (datagram->is_expanded)
		put(at, format);
	put(at, datagram->is_expanded ? value : format << shift | value);
}

static void put_frame(uint8_t **at, const struct sflow_flow *flow)
{
	uint8_t *length = begin_part(at, SAMPLED_HEADER);

	put(at, PROTOCOL_ETHERNET);
	put(at, flow->frame_length + CRC_BYTES);
	put(at, CRC_BYTES); /* stripped */
	put(at, flow->header_length);
	put_bytes(at, flow->header, flow->header_length);
	end_part(length, *at);
}

static void put_vlans(uint8_t **at, const struct sflow_flow *flow)
{
	uint8_t *length = begin_part(at, EXTENDED_SWITCH);

	put(at, flow->in_vlan);
	put(at, flow->in_priority);
	put(at, flow->out_vlan);
	put(at, 0);
	end_part(length, *at);
}

static void put_next_hop(uint8_t **at, const struct sflow_flow *flow)
{
	uint8_t *length = begin_part(at, EXTENDED_ROUTER);

	put_address(at, &flow->next_hop);
	put(at, flow->source_mask);
	put(at, flow->destination_mask);
	end_part(length, *at);
}

static uint8_t *end_of(struct sflow_datagram *datagram)
{
	return datagram->bytes + HEADER_MAX + datagram->size;
}

static void end_sample(struct sflow_datagram *datagram, uint8_t *length, const uint8_t *end)
{
	end_part(length, end);
	datagram->size += end - end_of(datagram);
	datagram->count++;
}

bool datagram_has_room(const struct sflow_datagram *datagram)
{
	return HEADER_MAX + datagram->size + SAMPLE_MAX <= DATAGRAM_BYTES;
}

void datagram_add_flow(struct sflow_datagram *datagram, const struct sflow_flow *flow)
{
	const struct sflow_output output = flow->output;
	const bool has_vlans = (flow->in_vlan | flow->out_vlan) != 0;
	uint8_t *at = end_of(datagram), *length;

	datagram->is_expanded |= (flow->source | flow->input | output.value) > COMPACT_IFINDEX_MAX;
	length = begin_part(&at, datagram->is_expanded ? EXPANDED_FLOW_SAMPLE : FLOW_SAMPLE);
	put(&at, flow->sequence);
	put_pair(&at, datagram, 24, 0, flow->source);
	put(&at, flow->rate);
	put(&at, flow->pool);
	put(&at, flow->lost);
	put_pair(&at, datagram, 30, 0, flow->input);
	put_pair(&at, datagram, 30, output.kind == OUTPUT_DISCARDED,
	         output.kind == OUTPUT_ROUTER ? INTERNAL_INTERFACE : output.value);
	put(&at, 1 + has_vlans + flow->has_next_hop);
	put_frame(&at, flow);
	if (has_vlans)
		put_vlans(&at, flow);
	if (flow->has_next_hop)
		put_next_hop(&at, flow);
	end_sample(datagram, length, at);
}

/* fwd does not count multicast and broadcast apart. */
static void put_traffic(uint8_t **at, const struct if_traffic *traffic)
{
	put_64(at, traffic->octets);
	put(at, traffic->packets);
	put(at, UNKNOWN_COUNT);
	put(at, UNKNOWN_COUNT);
	put(at, traffic->discards);
	put(at, traffic->errors);
}

static void put_interface(uint8_t **at, const struct if_entry *entry)
{
	uint8_t *length = begin_part(at, GENERIC_COUNTERS);

	put(at, entry->ifindex);
	put(at, IF_TYPE_ETHERNET);
	put_64(at, entry->megabits * UINT64_C(1000000));
	put(at, FULL_DUPLEX);
	put(at, entry->is_enabled | entry->is_up << 1);
	put_traffic(at, &entry->in);
	put(at, UNKNOWN_COUNT); /* ifInUnknownProtos */
	put_traffic(at, &entry->out);
	put(at, entry->is_promiscuous);
	end_part(length, *at);
}

void datagram_add_counters(struct sflow_datagram *datagram, const struct if_entry *entry,
                           uint32_t sequence)
{
	uint8_t *at = end_of(datagram), *length;

	datagram->is_expanded |= entry->ifindex > COMPACT_IFINDEX_MAX;
	length = begin_part(&at, datagram->is_expanded ? EXPANDED_COUNTER_SAMPLE : COUNTER_SAMPLE);
	put(&at, sequence);
	put_pair(&at, datagram, 24, 0, entry->ifindex);
	put(&at, 1);
	put_interface(&at, entry);
	end_sample(datagram, length, at);
}

const uint8_t *datagram_finish(struct sflow_datagram *datagram, const struct sflow_origin *origin,
                               size_t *size)
{
	uint8_t *start = datagram->bytes + IP_ADDRESS_BYTES - ip_bits(origin->agent.family) / 8;
	uint8_t *at = start;

	put(&at, VERSION);
	put_address(&at, &origin->agent);
	put(&at, 0); /* the sub-agent */
	put(&at, origin->sequence);
	put(&at, origin->uptime);
	put(&at, datagram->count);
	*size = end_of(datagram) - start;
	datagram->size = datagram->count = 0;
	return start;
}
