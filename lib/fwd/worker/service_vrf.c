#include "fwd/worker/service_vrf.h"

#include <errno.h>
#include <netinet/icmp6.h>
#include <netinet/ip_icmp.h>
#include <string.h>

#include "fwd/table/flow_tuple.h"

enum {
	ICMP_HEADER_BYTES = 8,
};

int service_vrf_slot(struct service_vrfs *vrfs, const char name[IFACE_NAME_BYTES])
{
	for (int slot = SLOT_OF_MAIN_VRF + 1; slot < VRF_SLOTS; slot++) {
		char *taken = vrfs->slots[slot].name;

		if (taken[0] == '\0')
			memcpy(taken, name, IFACE_NAME_BYTES);
		if (memcmp(taken, name, IFACE_NAME_BYTES) == 0)
			return slot;
	}
	return -ENOSPC;
}

/* `port_offset` is that of the router's end, in the transport header. */
static unsigned slot_of_listener(const struct vrf_listeners *listeners,
                                 const struct ip_packet *packet, const uint8_t *own,
                                 unsigned port_offset)
{
	static const uint8_t any[IP_ADDRESS_BYTES];
	const uint8_t *ports = ip_transport(packet, 2 * sizeof(uint16_t));

	for (size_t i = 0; ports != NULL && i < listeners->count; i++) {
		const struct vrf_listener *listener = &listeners->entries[i];
		const uint8_t *address = listener->address.bytes;

		if (listener->port == read_be16(ports + port_offset) &&
		    listener->protocol == packet->transport.protocol &&
		    listener->address.family == packet->family &&
		    (memcmp(address, any, sizeof(any)) == 0 ||
		     memcmp(address, own, ip_bits(packet->family) / 8) == 0))
			return listener->slot;
	}
	return SLOT_OF_MAIN_VRF;
}

/* An ICMP error is for the service whose packet it quotes. */
static unsigned slot_of_packet(const struct vrf_listeners *listeners,
                               const struct ip_packet *packet)
{
	const uint8_t *icmp;
	struct ip_packet quoted;

	if (packet->transport.protocol != icmp_protocol_of(packet->family))
		return slot_of_listener(listeners, packet, packet->destination, sizeof(uint16_t));
	icmp = ip_transport(packet, ICMP_HEADER_BYTES + ip_fixed_header_size(packet->family));
	if (icmp == NULL ||
	    (packet->family == IPV4 ? icmp[0] != ICMP_DEST_UNREACH : icmp[0] & ICMP6_INFOMSG_MASK))
		return SLOT_OF_MAIN_VRF;
	quoted = ip_parse(icmp + ICMP_HEADER_BYTES, packet->transport.size - ICMP_HEADER_BYTES,
	                  packet->family);
	return slot_of_listener(listeners, &quoted, quoted.source, 0);
}

static bool is_named(const struct iface *vrf, const struct vrf_slot *slot)
{
	return vrf != NULL && memcmp(vrf->name, slot->name, IFACE_NAME_BYTES) == 0;
}

int service_vrf_of_arrival(struct service_vrfs *vrfs, const struct iface_table *ifaces,
                           const struct iface *in, const struct ip_packet *packet)
{
	const struct vrf_listeners *listeners =
		vrfs != NULL ? atomic_load_explicit(&vrfs->listeners, memory_order_acquire) : NULL;
	const unsigned at =
		listeners != NULL ? slot_of_packet(listeners, packet) : SLOT_OF_MAIN_VRF;
	struct vrf_slot *slot;

	if (at == SLOT_OF_MAIN_VRF)
		return in->vrf == 0 ? SLOT_OF_MAIN_VRF : NOT_OFFERED;
	slot = &vrfs->slots[at];
	if (in->vrf == 0 || !is_named(iface_vrf(ifaces, in), slot))
		return NOT_OFFERED;
	if (atomic_load_explicit(&slot->number, memory_order_relaxed) != in->vrf)
		atomic_store_explicit(&slot->number, in->vrf, memory_order_relaxed);
	return (int)at;
}

const struct iface *service_vrf_device(const struct service_vrfs *vrfs,
                                       const struct iface_table *ifaces, unsigned slot)
{
	const struct iface *vrf =
		iface_at(ifaces, VRF_IDS_START + atomic_load_explicit(&vrfs->slots[slot].number,
	                                                              memory_order_relaxed));

	return is_named(vrf, &vrfs->slots[slot]) ? vrf : NULL;
}
