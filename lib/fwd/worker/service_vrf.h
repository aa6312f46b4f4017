/*
 * Which VRF each service belongs to. No two services listen on the same address and port, so those
 * tell the service, and it is offered only the packets of its VRF.
 */
#pragma once

#include "fwd/packet/parse.h"
#include "fwd/table/iface.h"

/*
 * A VRF's name keeps its slot for good, so a connection that outlives its service or its VRF's
 * device is never answered in another VRF.
 */
enum {
	SLOT_OF_MAIN_VRF,
	VRF_SLOTS = 256,
	NOT_OFFERED = -1,
};

/* The listeners outside the main VRF. The control thread replaces it whole. */
struct vrf_listeners {
	size_t count;
	struct vrf_listener {
		struct ip_address address; /* all zeros for any of its family */
		uint16_t port;
		uint8_t protocol, slot;
	} entries[];
};

/* It starts zeroed. */
struct service_vrfs {
	struct vrf_listeners *_Atomic listeners; /* or NULL */
	struct vrf_slot {
		char name[IFACE_NAME_BYTES];
		_Atomic uint16_t number; /* that it had when a worker last met it: only a hint */
	} slots[VRF_SLOTS];
};

/* For the control thread. `name` is padded with zeros. Returns its slot, or -ENOSPC. */
int service_vrf_slot(struct service_vrfs *vrfs, const char name[IFACE_NAME_BYTES]);

/* The slot of the VRF in which a packet may be offered to the services, or NOT_OFFERED. */
int service_vrf_of_arrival(struct service_vrfs *vrfs, const struct iface_table *ifaces,
                           const struct iface *in, const struct ip_packet *packet);

/* The device of a slot other than the main VRF's, or NULL if it has gone. */
const struct iface *service_vrf_device(const struct service_vrfs *vrfs,
                                       const struct iface_table *ifaces, unsigned slot);
